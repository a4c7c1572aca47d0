package endpoint

import (
	"net"
	"sync"
	"time"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto"
)

// Stream is a [net.Conn] over an endpoint: ordered bytes in both directions, with
// its own flow control. Every method is safe from any goroutine. Read and Write
// borrow their argument until they return, and their errors are [*net.OpError],
// except for io.EOF.
type Stream struct {
	// These never change.
	ep *Endpoint
	id proto.StreamID

	pooled int // bytes of window taken from the pools; the endpoint's turn owns this

	reading, writing sync.Mutex // held for the whole of a Read, and of a Write

	mu     sync.Mutex // taken under the turn, so nothing tells an actor under it
	in     streamReader
	out    streamWriter
	closed bool
}

var _ net.Conn = (*Stream)(nil)

func (e *Endpoint) newStream(id proto.StreamID) *Stream {
	s := &Stream{ep: e, id: id}
	s.in.waiter.mu, s.out.waiter.mu = &s.mu, &s.mu
	if e.streams.open == nil {
		e.streams.open = make(map[proto.StreamID]*Stream)
	}
	e.streams.open[id] = s
	return s
}

// Endpoint returns the endpoint that carries the stream.
func (s *Stream) Endpoint() *Endpoint { return s.ep }

// Close ends the stream. The peer reads what was written, and then io.EOF, and its
// writes fail. Unread bytes are dropped, and a blocked Read or Write fails.
func (s *Stream) Close() error {
	s.mu.Lock()
	again := s.closed
	s.closed = true
	s.in.drop(hwio.ErrClosed)
	s.out.interrupt(hwio.ErrClosed)
	s.mu.Unlock()
	if again {
		return s.opError("close", hwio.ErrClosed)
	}
	s.end(true)
	return nil
}

// CloseWrite ends this side's writing, as Close does, but leaves it reading.
func (s *Stream) CloseWrite() error {
	s.mu.Lock()
	closed, again := s.closed, s.out.ended
	s.out.ended = true
	s.out.interrupt(hwio.ErrClosed)
	s.mu.Unlock()
	if closed {
		return s.opError("close", hwio.ErrClosed)
	}
	if !again {
		s.end(false)
	}
	return nil
}

// end sends the KindEnd, behind the last bytes of an interrupted Write.
func (s *Stream) end(both bool) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.ep.ref.Tell(endStream{s, both})
}

// SetDeadline sets both deadlines.
func (s *Stream) SetDeadline(t time.Time) error {
	return s.setDeadlines(t, &s.in.deadline, &s.out.deadline)
}

// SetReadDeadline sets when Read fails with os.ErrDeadlineExceeded. The zero time
// means never.
func (s *Stream) SetReadDeadline(t time.Time) error { return s.setDeadlines(t, &s.in.deadline) }

// SetWriteDeadline is SetReadDeadline for Write. The peer gets exactly the bytes
// that such a Write reports, and the stream stays usable.
func (s *Stream) SetWriteDeadline(t time.Time) error { return s.setDeadlines(t, &s.out.deadline) }

func (s *Stream) setDeadlines(t time.Time, deadlines ...*deadline) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return s.opError("set", hwio.ErrClosed)
	}
	for _, d := range deadlines {
		d.set(t, &s.mu)
	}
	return nil
}

// StreamAddr is an address of a [Stream]. It leads to the endpoint where a
// framework shows a connection's addresses but hides the connection.
type StreamAddr struct {
	Endpoint *Endpoint
	remote   bool
}

// Network returns "tagwire".
func (StreamAddr) Network() string { return "tagwire" }

// String returns the peer's address, or for the local end, the worker's name.
func (a StreamAddr) String() string {
	switch {
	case a.Endpoint == nil:
		return "<nil>"
	case a.remote && a.Endpoint.Peer().Addr != nil:
		return a.Endpoint.Peer().Addr.String()
	case a.remote:
		return a.Endpoint.Peer().ID.String()
	case a.Endpoint.cfg.Name != "":
		return a.Endpoint.cfg.Name
	}
	return "local"
}

// LocalAddr returns a [StreamAddr].
func (s *Stream) LocalAddr() net.Addr { return StreamAddr{Endpoint: s.ep} }

// RemoteAddr returns a [StreamAddr].
func (s *Stream) RemoteAddr() net.Addr { return StreamAddr{Endpoint: s.ep, remote: true} }

func (s *Stream) opError(op string, err error) error {
	return &net.OpError{Op: op, Net: "tagwire", Addr: s.RemoteAddr(), Err: err}
}
