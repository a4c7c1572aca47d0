package actorwire

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tagwire/tagwire/internal/backoff"
)

// The actors that a run of messages wakes are likely to send, each a message or two. So while
// the run's inbound yields to them, what they send gathers, and the inbound then writes it:
// one batch for each link, from a goroutine whose stack has already grown.

// gathering is the links whose next batch an inbound is to write. It is safe from any goroutine.
type gathering struct {
	mu       sync.Mutex   // taken after a link's
	yielding atomic.Int32 // inbounds; it falls only under mu
	links    []*link
}

// join reports whether an inbound will be l's writer.
func (g *gathering) join(l *link) bool {
	if g.yielding.Load() == 0 {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.yielding.Load() == 0 {
		return false
	}
	g.links = append(g.links, l)
	return true
}

// gatherer is one inbound's part in a gathering.
type gatherer struct {
	*gathering
	taken  []*link // empty, between yields
	pauses backoff.Skipper
}

// yield lets the goroutines that are ready run, and writes what has gathered. It never waits
// for a peer. Where actors go on computing after they send, it seldom lets their messages gather.
func (g *gatherer) yield() {
	if g.pauses.Skip() {
		runtime.Gosched()
		return
	}
	start := time.Now()
	g.yielding.Add(1)
	runtime.Gosched()
	g.mu.Lock()
	g.yielding.Add(-1)
	g.taken, g.links = g.links, g.taken
	g.mu.Unlock()
	if time.Since(start) > slowYield {
		g.pauses.Failed(maxGatherPause)
	} else {
		g.pauses.Succeeded(trustedYields)
	}

	for _, l := range g.taken {
		l.mu.Lock()
		buf := l.takeBatch()
		l.mu.Unlock()
		if buf != nil {
			l.writeNow(buf)
		}
	}
	clear(g.taken)
	g.taken = g.taken[:0]
}
