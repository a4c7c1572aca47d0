//go:build !tagwire_portable

package shm

import (
	"sync"
	"sync/atomic"

	"github.com/tagwire/tagwire/internal/completion"
)

// On a busy host, a peer that is woken often takes the core of the thread that rang. If that
// still had the queue, nothing in its process could read the answer until it ran again. So a
// writer rings once it has let go. The peer stays armed until then, and a further post rings at once.

// lateRing is the state of such rings. It is safe from any goroutine.
type lateRing struct {
	ring func()                // conn.ringLate, bound once so that deferring it does not allocate
	err  atomic.Pointer[error] // for the next Poll

	mu      sync.RWMutex // read-locked while one uses the socket and the file
	stopped bool
}

// ringReader follows a post to a peer that is armed.
func (c *conn) ringReader() {
	if !completion.Defer(c.bell, c.late.ring) {
		c.ringPeer()
	}
}

func (c *conn) ringLate() {
	c.late.mu.RLock()
	defer c.late.mu.RUnlock()
	if c.late.stopped { // the hang-up wakes the peer
		return
	}
	if err := c.sendDoorbell(); err != nil {
		c.late.err.Store(new(err))
		c.bell.Ring()
	}
}

// stop waits for those that are under way.
func (l *lateRing) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped = true
}
