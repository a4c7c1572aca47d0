package perf

import (
	"runtime"
	"time"
)

const (
	// liveNodes is the size of the heap that each collection marks: 16 MiB.
	liveNodes = 1 << 18
	// collectorRest separates one collection from the next.
	collectorRest = 5 * time.Millisecond
)

type node struct {
	next *node
	_    [56]byte
}

// prepareCollector keeps this process collecting a heap full of pointers.
func prepareCollector(s *session) error {
	var chains [256]*node
	for i := range liveNodes {
		head := &chains[i%len(chains)]
		*head = &node{next: *head}
	}
	s.background(func(stopping func() bool) error {
		for !stopping() {
			runtime.GC()
			time.Sleep(collectorRest)
		}
		runtime.KeepAlive(&chains)
		return nil
	})
	return prepareBlocking(s)
}
