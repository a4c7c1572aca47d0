// Package actors gives the results of tagwire's actors to ordinary goroutines, as
// futures. Package tagwire provides all of it too.
//
// Every worker, endpoint and lane is a Proto.Actor actor, bound to a completion
// queue. A goroutine that waits for a [Future] runs those actors itself for a short
// time, and then parks. The mailbox, the turn and the progress goroutine that make
// this work are in internal/turn.
package actors

import "github.com/tagwire/tagwire/internal/turn"

// Future is the result of an operation that may still be running. It is a small
// value: copy it, and wait on it from any goroutine, any number of times. It
// resolves once, and the operation has then given back any buffer it borrowed.
//
// The zero Future has already succeeded, with the zero value.
type Future[T any] turn.Future[T]

// Wait blocks until the operation is over, and returns its result. It takes no
// context: the operation's own context ends it early.
func (f Future[T]) Wait() (T, error) { return turn.Future[T](f).Wait() }

// Done returns a channel that is closed when Wait would no longer block.
func (f Future[T]) Done() <-chan struct{} { return turn.Future[T](f).Done() }

// Cancel acts as if the operation's context had been cancelled. It does not
// wait: the buffer is still borrowed until the future resolves.
func (f Future[T]) Cancel() { turn.Future[T](f).Cancel() }

// WaitAll waits for every future, even after one fails, so that every buffer
// has been given back. It returns the first error in the order given.
func WaitAll[T any](futures ...Future[T]) (first error) {
	for _, f := range futures {
		if _, err := turn.Future[T](f).Wait(); first == nil {
			first = err
		}
	}
	return first
}

// WaitAny waits until one of the futures has resolved, and returns the lowest
// index of those that have. The others go on. Given none, it returns -1.
func WaitAny[T any](futures ...Future[T]) int {
	return turn.WaitAny(len(futures), func(i int) turn.Future[T] { return turn.Future[T](futures[i]) })
}
