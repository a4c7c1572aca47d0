// Package threadlimit bounds the threads that a crowd of handshakes makes the process start.
//
// A call that opens a descriptor sleeps while the kernel grows the process's table, for
// some 20 ms. One that maps memory, or reads a peer's, sleeps for the lock of an address
// space, and one that sets up a queue pair for its device. The runtime starts a thread for each
// call that sleeps, and never ends it.
package threadlimit

import (
	"context"
	"time"
)

const (
	// width is how many calls run at once. The kernel would serialise more.
	width = 2
	// patience is how long a call of [Do] keeps its place, so that one that is stuck, as on a
	// peer's swapped page, costs a thread and does not stop every handshake.
	patience = 250 * time.Millisecond
)

// Limiter holds a token for each call that has a place.
type Limiter chan struct{}

// New returns a limiter for calls that must not hold up those of [Do].
func New() Limiter { return make(Limiter, width) }

// Run makes the calls once they have a place, unless ctx ends first.
func (l Limiter) Run(ctx context.Context, calls func() error) error {
	select {
	case l <- struct{}{}:
		defer func() { <-l }()
		return calls()
	case <-ctx.Done():
		return ctx.Err()
	}
}

var process = New()

// Do makes system calls once they have a place in the process's limiter. They must not wait for
// a peer's message, or call Do.
func Do(calls func()) { process.do(calls) }

// Call is Do for calls with a result.
func Call[T any](calls func() (T, error)) (result T, err error) {
	Do(func() { result, err = calls() })
	return result, err
}

func (l Limiter) do(calls func()) {
	l <- struct{}{}
	overdue := time.AfterFunc(patience, func() { <-l })
	defer func() {
		if overdue.Stop() {
			<-l
		}
	}()
	calls()
}
