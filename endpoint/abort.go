package endpoint

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto/wire"
)

// abortGrace bounds the wait for a peer to hear of an abort and hang up. Closing the
// lanes at once would lose the reason behind a full one, or let another's end overtake it.
const abortGrace = 100 * time.Millisecond

// AbortError comes with ErrPeerLost when the peer gave up, and said why.
type AbortError struct {
	// Reason is the peer's own text, cut to 500 bytes of printable characters.
	Reason string
}

// Error quotes the reason.
func (e *AbortError) Error() string { return fmt.Sprintf("aborted: %q", e.Reason) }

var errNoReason = errors.New("no reason given")

// Abort ends the endpoint as a failure, without finishing its work. Operations here
// fail with ErrClosed, and have resolved when it returns. The peer can receive what
// had arrived, and then gets ErrPeerLost with an [AbortError] that has cause's text.
//
// It waits at most 100 ms for a peer that is not reading, which may then miss the
// reason. It is too late once a Shutdown has finished this side's work.
func (e *Endpoint) Abort(cause error) {
	e.beginAbort(cause)
	e.stopReceiving()
	_ = e.awaitEnd(context.Background()) // the caller knows the cause
}

func (e *Endpoint) beginAbort(cause error) { e.ref.Tell(e.newAbort(cause, false)) }

// abort asks an endpoint to abort, and to tell its peer why.
type abort struct {
	cause error
	frame wire.Abort
}

// newAbort makes a message that the caller must send.
func (e *Endpoint) newAbort(cause error, tooLarge bool) abort {
	if cause == nil {
		cause = errNoReason
	}
	m := abort{cause, wire.Abort{Reason: cause.Error(), TooLarge: tooLarge}}
	e.abortError.CompareAndSwap(nil, new(e.abortedError(m)))
	e.aborting.Store(true)
	return m
}

// closedError is what receives fail with once this side has closed or aborted.
func (e *Endpoint) closedError() error {
	if err := e.abortError.Load(); err != nil {
		return *err
	}
	return e.wrap(hwio.ErrClosed)
}

// abortedError keeps only the text of a program's cause, which might match the errors
// that mean a clean end.
func (e *Endpoint) abortedError(m abort) error {
	if m.frame.TooLarge {
		return e.wrap(fmt.Errorf("%w: aborted: %w", hwio.ErrClosed, m.cause))
	}
	return e.wrap(fmt.Errorf("%w: aborted: %s", hwio.ErrClosed, m.frame.Reason))
}

func (e *Endpoint) abort(m abort) {
	c := &e.closeState
	switch {
	case c.aborted != nil:
		return
	case c.ended != nil || c.byePosted:
		e.endByForce(m.cause)
		return
	}
	e.postFrame(m.frame.Frame())
	err := e.abortedError(m)
	e.awaitHangUp(err, err)
}

// awaitHangUp refuses further work, and ends the endpoint once the peer has heard why.
func (e *Endpoint) awaitHangUp(ended, result error) {
	c := &e.closeState
	c.aborted, c.result = ended, result
	c.first = c.aborted
	e.peers[wire.Tags].StopReadingInPlace()
	e.remote.Refuse(c.aborted)
	for i := range e.queues {
		e.refuseSends(&e.queues[i], c.aborted)
	}
	c.stopTimers = append(c.stopTimers, e.ref.After(abortGrace, abortGraceOver{}))
}

// abortGraceOver ends the wait of an endpoint that has aborted.
type abortGraceOver struct{}

func (e *Endpoint) onAbort(h hwio.Header, payload []byte) error {
	frame, err := wire.ParseAbort(h, payload)
	c := &e.closeState
	if err != nil || c.aborted != nil {
		e.endIfAborted()
		return err
	}
	err = fmt.Errorf("%w: %w", hwio.ErrPeerLost, &AbortError{frame.Reason})
	if frame.TooLarge {
		err = refusedError{err}
	}
	switch err = e.wrap(err); {
	case c.ended == nil:
		e.log.Warn("peer aborted", "reason", frame.Reason)
		e.end(err, err)
	case errors.Is(c.ended, hwio.ErrPeerLost) && !c.swept: // another lane's end came first
		for i := range e.queues {
			if q := &e.queues[i]; errors.Is(q.refusal, c.ended) {
				q.refusal = err
			}
		}
		c.ended, c.result = err, err
		e.rendezvous.End(err)
	}
	return nil
}

func (e *Endpoint) endIfAborted() {
	if c := &e.closeState; c.aborted != nil {
		e.end(c.aborted, c.result)
	}
}

// refusedError makes a peer's refusal match ErrTooLarge, which its text says already.
type refusedError struct{ error }

func (e refusedError) Unwrap() []error { return []error{e.error, hwio.ErrTooLarge} }
