package perf

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Saturate keeps every processor busy until stop, with goroutines that yield every 50 µs.
func Saturate() (stop func()) {
	var stopping atomic.Bool
	var all sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		all.Go(func() {
			for !stopping.Load() {
				compute(50 * time.Microsecond)
				runtime.Gosched()
			}
		})
	}
	return func() {
		stopping.Store(true)
		all.Wait()
	}
}

func driveSaturated(s *session, m *Meter) error { return s.player.Trickle(m) }

func answerSaturated(s *session) error {
	defer Saturate()()
	return answerPing(s)
}
