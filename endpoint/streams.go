package endpoint

import (
	"context"
	"net"

	"github.com/tagwire/tagwire/endpoint/internal/stream"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto/wire"
)

// OpenStream opens a [Stream], which waits in the peer's backlog until the peer
// accepts it. It does not wait for that, unless 128 are there already, and ctx has
// no effect afterwards. The caller must close the stream.
func (e *Endpoint) OpenStream(ctx context.Context) (net.Conn, error) {
	s, err := e.streams.Open(ctx)
	if err != nil {
		return nil, err
	}
	return &Stream{e, s}, nil
}

// Streams returns the listener for the streams that the peer opens. Its Accept
// returns a [Stream], and fails once the endpoint has ended and none is left.
//
// An endpoint has one such listener. Closing it refuses the streams that have not
// been accepted, and all later ones, with ErrRetry. It leaves the rest alone.
func (e *Endpoint) Streams() net.Listener {
	e.streamsOnly.wanted.Store(true)
	if l := e.listener.Load(); l != nil {
		l.AskedForStreams.Store(true)
	}
	return (*streamListener)(e)
}

// streamListener is an Endpoint as a net.Listener.
type streamListener Endpoint

func (l *streamListener) Accept() (net.Conn, error) {
	s, err := l.streams.Accept()
	if err != nil {
		return nil, err
	}
	return &Stream{(*Endpoint)(l), s}, nil
}

func (l *streamListener) Close() error {
	l.streams.CloseListener()
	return nil
}

func (l *streamListener) Addr() net.Addr { return StreamAddr{Endpoint: (*Endpoint)(l)} }

// streamHost is an Endpoint as its streams see it. Their bytes join the send queue of
// replies, which needs no credit but keeps behind earlier puts.
type streamHost Endpoint

func (h *streamHost) Wrap(err error) error    { return (*Endpoint)(h).wrap(err) }
func (h *streamHost) Call(m stream.Message)   { (*Endpoint)(h).callSync(m) }
func (h *streamHost) Wrote()                  { h.ref.Tell(checkClose{}) }
func (h *streamHost) Drained()                { (*Endpoint)(h).beginShutdown(h.cfg.CloseTimeout) }
func (h *streamHost) Post(header hwio.Header) { (*Endpoint)(h).postFrame(hwio.Frame{Header: header}) }

func (h *streamHost) PostWithNext(header hwio.Header) {
	(*Endpoint)(h).postWithNext(&lane.Packet{Frame: hwio.Frame{Header: header}})
}

func (h *streamHost) Send(ctx context.Context, header hwio.Header, payload []byte) error {
	return (*Endpoint)(h).send(ctx, wire.Replies, header.Kind, header.Code, header.A, payload)
}

func (h *streamHost) Queue(header hwio.Header) {
	e := (*Endpoint)(h)
	op := e.sliceOp(0, nil)
	op.bind(e.futures.New()) // which nobody waits for
	op.space, op.frame = wire.Replies, header
	e.start(op, withTurn)
}
