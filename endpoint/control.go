package endpoint

import (
	"context"
	"net"
	"sync/atomic"

	"github.com/tagwire/tagwire/endpoint/internal/stream"
	"github.com/tagwire/tagwire/proto/wire"
)

// What a worker can do to one of its endpoints. These are methods of Shared, so that
// Endpoint has only the methods that programs use.

// Ended tells the worker's actor that an endpoint has ended. It is exported only for
// package worker.
type Ended struct {
	Endpoint *Endpoint
	Stats    Stats // its final counters
	Result   error // what its Shutdown returns
}

// ListenerState is what an endpoint knows of the listener that it came to. It is exported
// only for package worker.
type ListenerState struct {
	TakesStreams    atomic.Bool
	AskedForStreams atomic.Bool // the program has, of one of its endpoints
}

// AwaitStart waits until e has started its lanes, and so has all the descriptors that it needs.
func (*Shared) AwaitStart(e *Endpoint) { e.callSync(nothing{}) }

// AwaitPeer waits until the peer's endpoint is running, has granted credit, and with
// failover will wait out a break.
func (*Shared) AwaitPeer(ctx context.Context, e *Endpoint) error {
	e.group.Subscribe()
	defer e.group.Unsubscribe()
	select {
	case <-e.ready:
	case <-e.done:
	case <-ctx.Done():
		return e.wrap(ctx.Err())
	}
	select {
	case <-e.ready:
		return e.awaitFailover(ctx)
	default:
		return e.Err()
	}
}

// TakesWork reports that e is not ending or closing, and has refused no send for a drain.
// Operations fail for those reasons some time before Err says so.
func (*Shared) TakesWork(e *Endpoint) bool { return !e.refusing.Load() && !e.aborting.Load() }

// NoteListener says that e came to l, before it is accepted.
func (*Shared) NoteListener(e *Endpoint, l *ListenerState) { e.listener.Store(l) }

// DeclareStreamsOnly tells the peer that e is of no use unless its streams are taken.
func (*Shared) DeclareStreamsOnly(e *Endpoint) { e.ref.Tell(declareStreamsOnly{}) }

// Accept lets e's messages match, and its requests run.
func (*Shared) Accept(e *Endpoint) {
	e.streams.Adopt()
	e.accept()
}

func (e *Endpoint) accept() {
	e.peers[wire.Tags].Accept()
	e.handlers.Accept()
	if e.listener.Load() != nil {
		e.ref.Tell(accepted{})
	}
}

// Accepted reports whether the program has been given e, by a dial or a listener.
func (*Shared) Accepted(e *Endpoint) bool { return e.handlers.Accepted() }

// StreamOffer is a stream that whoever has it must accept. It is exported only for
// package worker.
type StreamOffer struct {
	endpoint *Endpoint
	stream   *stream.Stream
}

// Accept returns the [Stream].
func (o StreamOffer) Accept() net.Conn {
	o.stream.Accept()
	return &Stream{o.endpoint, o.stream}
}

// RelayStreams is Accept for a listener of streams. It then offers e's, one at a time,
// until e has ended and has none left, or until stop is closed, when it refuses the rest.
// To the peer, a stream on offer is still in the backlog.
func (*Shared) RelayStreams(e *Endpoint, offers chan<- StreamOffer, stop <-chan struct{}) {
	e.accept()
	defer e.streams.Adopt() // until then, the program cannot reach the backlog or close e
	defer e.streams.CloseListener()
	for s, err := e.streams.Next(stop); err == nil; s, err = e.streams.Next(stop) {
		select {
		case offers <- StreamOffer{e, s}:
			continue
		case <-e.streams.ListenerClosed():
		case <-stop:
		}
		s.Refuse()
		return
	}
}

// BeginShutdown starts to close e, and does not wait. It is safe under a turn.
func (*Shared) BeginShutdown(e *Endpoint) { e.beginShutdown(0) }

// BeginClose is BeginShutdown, but ends e by force after the close time-out.
func (s *Shared) BeginClose(e *Endpoint) { e.beginShutdown(s.cfg.CloseTimeout) }

// CloseWhenDrained is BeginClose, once e has no streams.
func (*Shared) CloseWhenDrained(e *Endpoint) { e.streams.Drain() }

// ForceClose ends e at once, for that cause. It is safe under a turn.
func (*Shared) ForceClose(e *Endpoint, cause error) { e.forceClose(cause) }

// BeginAbort is [Endpoint.Abort] without the wait. It is safe under a turn.
func (*Shared) BeginAbort(e *Endpoint, cause error) { e.beginAbort(cause) }

// Result returns what Shutdown would, once e is done. It is safe under a turn.
func (*Shared) Result(e *Endpoint) error { return e.closeState.result }

// IsOwnEnd reports whether err only says that e, or its peer's sending, has ended.
func (*Shared) IsOwnEnd(e *Endpoint, err error) bool {
	q := &closeStateQuery{}
	e.callSync(q)
	return q.state.explains(err)
}
