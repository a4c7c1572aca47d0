package actors

import (
	"sync"
	"sync/atomic"
	"time"
)

// One poll may have results for many waiters. Woken together, they would spread over
// the processors and contend for the turn, which costs more than a quick one's work.
// So each wakes the next, and the Go scheduler runs them in a row on one thread.
//
// Slow ones do better in parallel. Once they have overrun relayStep each by
// relaySlack in all, the rest are woken together.
const (
	relayStep  = 3 * time.Microsecond
	relaySlack = 30 * time.Microsecond
	// syscallStep is what a system call under the turn adds to a step. Those cannot overlap.
	syscallStep = 15 * time.Microsecond
)

// relay wakes parked waiters in order. It is safe from any goroutine.
type relay struct {
	mu         sync.Mutex
	busy       bool          // a waiter has been woken, and has yet to call pass
	head, tail *waiter       // still to be woken; none unless busy
	passedAt   time.Duration // or 0, if the busy one was not woken by pass
	overrun    time.Duration

	syscalls     atomic.Uint32 // see syscallStep
	syscallsSeen uint32        // at passedAt
}

// wake sends w its token, now or when those before it have run.
func (r *relay) wake(w *waiter) {
	w.next, w.relays = nil, true
	r.mu.Lock()
	first := !r.busy
	switch {
	case first:
		r.busy, r.passedAt, r.overrun = true, 0, 0
	case r.head == nil:
		r.head, r.tail = w, w
	default:
		r.tail.next, r.tail = w, w
	}
	r.mu.Unlock()
	if first {
		w.ch <- struct{}{}
	}
}

// hold has wakes wait for the caller, which must call pass if it succeeds. A poller does so
// until it has left the turn, which those that it wakes are likely to need.
func (r *relay) hold() (held bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.busy {
		return false
	}
	r.busy, r.passedAt, r.overrun = true, 0, 0
	return true
}

// pass is the first thing that a woken waiter does, if it relays.
func (r *relay) pass() {
	r.mu.Lock()
	w := r.head
	together := w == nil || r.overdue(monotonic())
	if together {
		r.busy, r.head, r.tail = false, nil, nil
	} else {
		r.head, w.next = w.next, nil
	}
	r.mu.Unlock()
	for w != nil {
		next := w.next
		w.relays = !together
		w.ch <- struct{}{}
		w = next
	}
}

func (r *relay) overdue(now time.Duration) bool {
	syscalls := r.syscalls.Load()
	if r.passedAt != 0 {
		allowed := relayStep + time.Duration(syscalls-r.syscallsSeen)*syscallStep
		r.overrun = max(r.overrun+now-r.passedAt-allowed, 0)
	}
	r.passedAt, r.syscallsSeen = now, syscalls
	return r.overrun > relaySlack
}
