package turn

import (
	"sync"
	"sync/atomic"
)

// signal is the part of a future that does not depend on its type.
type signal struct {
	// waiters is a stack, replaced by resolvedMark when the result is in.
	waiters atomic.Pointer[waiter]
	done    atomic.Pointer[waiter] // Done's channel, made on demand

	// These are set before the future is shared, unless it is born resolved.
	group *Group
	op    Canceler
}

// waiter is a parked goroutine, or a channel to close.
type waiter struct {
	next   *waiter
	ch     chan struct{}
	parked bool
}

var (
	resolvedMark = new(waiter)
	closedChan   = make(chan struct{})
	parkers      = sync.Pool{New: func() any { return &waiter{ch: make(chan struct{}, 1), parked: true} }}
)

func init() { close(closedChan) }

func (s *signal) resolved() bool { return s.waiters.Load() == resolvedMark }

func firstResolved(signals []*signal) int {
	for i, s := range signals {
		if s.resolved() {
			return i
		}
	}
	return -1
}

// push adds w, unless s is resolved.
func (s *signal) push(w *waiter) bool {
	for {
		w.next = s.waiters.Load()
		if w.next == resolvedMark {
			return false
		}
		if s.waiters.CompareAndSwap(w.next, w) {
			return true
		}
	}
}

// resolve wakes the waiters. One of them may reuse s at once.
func (s *signal) resolve() {
	g := s.group
	for w := s.waiters.Swap(resolvedMark); w != nil; {
		next := w.next
		g.Unsubscribe()
		if w.parked {
			g.addReady(1)
			w.ch <- struct{}{}
		} else {
			close(w.ch)
		}
		g.Fed()
		w = next
	}
}

// wait returns once s is resolved. If interrupt fires first, it cancels the
// operation with the result of cause, and reports that it did.
func (s *signal) wait(interrupt <-chan struct{}, cause func() error) (cancelled bool) {
	if s.resolved() {
		return false
	}
	result := s.group.spin(s)
	if result == spinWon {
		return false
	}
	w := parkers.Get().(*waiter)
	defer parkers.Put(w)
	if !s.push(w) {
		return false
	}
	s.group.subscribe(result == spinSpent)
	defer s.group.addReady(-1)
	if interrupt != nil {
		select {
		case <-w.ch:
			return false
		case <-interrupt:
			s.cancel(cause())
			cancelled = true
		}
	}
	<-w.ch
	return cancelled
}

func (s *signal) channel() <-chan struct{} {
	if s.resolved() { // first, since Wait can return before the resolver closes done
		return closedChan
	}
	if w := s.done.Load(); w != nil {
		return w.ch
	}
	w := &waiter{ch: make(chan struct{})}
	if !s.done.CompareAndSwap(nil, w) {
		return s.done.Load().ch
	}
	if s.push(w) {
		s.group.Subscribe()
	} else {
		close(w.ch)
	}
	return w.ch
}

func (s *signal) cancel(cause error) {
	if !s.resolved() {
		s.op.Cancel(Ticket{s}, cause)
	}
}
