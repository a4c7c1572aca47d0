// Package threadlimit bounds the threads that a crowd of handshakes makes the process start.
//
// A call that opens a descriptor sleeps while the kernel grows the process's table, for
// some 20 ms. One that maps memory, or reads a peer's, sleeps for the lock of an address
// space. The runtime starts a thread for each call that sleeps, and never ends it.
package threadlimit

import "time"

const (
	// width is how many calls run at once. The kernel would serialise more.
	width = 2
	// patience is how long a call keeps its place, so that one that is stuck, as on a
	// peer's swapped page, costs a thread and does not stop every handshake.
	patience = 250 * time.Millisecond
)

// limiter holds a token for each call that has a place.
type limiter chan struct{}

var process = make(limiter, width)

// Do makes system calls in their turn. They must not wait for a peer's message, or call Do.
func Do(calls func()) { process.do(calls) }

// Call is Do for calls with a result.
func Call[T any](calls func() (T, error)) (result T, err error) {
	Do(func() { result, err = calls() })
	return result, err
}

func (l limiter) do(calls func()) {
	l <- struct{}{}
	overdue := time.AfterFunc(patience, func() { <-l })
	defer func() {
		if overdue.Stop() {
			<-l
		}
	}()
	calls()
}
