//go:build !tagwire_portable

package shm

import (
	"sync/atomic"
	"time"
)

// A writer's fence waits for the cache line that the reader is spinning on,
// which halves the rate of a stream. So where stores keep their order anyway, a
// streaming writer drops the fence, and says so first. It can then miss armed
// while a frame is still in its store buffer. A reader that arms meanwhile
// therefore looks at the ring once more, later. Every frame after that finds it
// armed.

func (c *conn) setUnfenced(unfenced bool) {
	var flag uint32
	if c.tx.unfenced = unfenced; unfenced {
		flag = 1
	}
	c.mine.unfenced.Store(flag)
}

// recheckDelay is a thousand times what a store takes to leave its processor.
const recheckDelay = time.Millisecond

// recheck is a sleeper's second look at the ring.
type recheck struct {
	timer    *time.Timer
	buffer   atomic.Pointer[ringMemory]
	position atomic.Uint64
}

func (r *recheck) cancel() {
	if r != nil {
		r.timer.Stop()
	}
}

// arrived may pair one sleep's buffer with the next one's position. That is harmless, since
// the next has its own look.
func (r *recheck) arrived() bool {
	_, committed := r.buffer.Load().peek(r.position.Load())
	return committed
}

func (c *conn) lookAgainLater() {
	if c.recheck == nil {
		r := new(recheck)
		r.timer = time.AfterFunc(time.Hour, func() { c.imports.wakeIf(r.arrived) })
		c.recheck = r
	}
	c.recheck.buffer.Store(c.rx.ring.ringMemory)
	c.recheck.position.Store(c.rx.position)
	c.recheck.timer.Reset(recheckDelay)
}
