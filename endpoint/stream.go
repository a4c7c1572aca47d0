package endpoint

import (
	"io"
	"net"
	"time"

	"github.com/tagwire/tagwire/endpoint/internal/stream"
	"github.com/tagwire/tagwire/memh"
)

// Stream is a [net.Conn] over an endpoint: ordered bytes in both directions, with
// its own flow control. Every method is safe from any goroutine. Read and Write
// borrow their argument until they return, and their errors are [*net.OpError],
// except for io.EOF.
type Stream struct {
	ep    *Endpoint
	inner *stream.Stream
}

var _ net.Conn = (*Stream)(nil)

// Endpoint returns the endpoint that carries the stream.
func (s *Stream) Endpoint() *Endpoint { return s.ep }

// Read reads what has arrived, and waits if nothing has. After the peer has closed
// the stream or its endpoint, it returns what is left, and then io.EOF.
func (s *Stream) Read(p []byte) (int, error) {
	var hold memh.HostRef
	if !s.ep.memory.HoldHost(&hold, p) {
		return 0, s.opError("read", s.ep.memory.NotHostError(p))
	}
	n, err := s.inner.Read(p)
	hold.Release()
	if err == io.EOF { //nolint:errorlint // only io.EOF itself goes bare
		return n, err
	}
	return n, s.opError("read", err)
}

// Buffered returns how many bytes Read can return without waiting.
func (s *Stream) Buffered() int { return s.inner.Buffered() }

// Write returns once p has left the process. It waits while the peer has a full
// window of unread bytes.
func (s *Stream) Write(p []byte) (int, error) {
	var hold memh.HostRef
	if !s.ep.memory.HoldHost(&hold, p) {
		return 0, s.opError("write", s.ep.memory.NotHostError(p))
	}
	n, err := s.inner.Write(p)
	hold.Release()
	return n, s.opError("write", err)
}

// Close ends the stream. The peer reads what was written, and then io.EOF, and its
// writes fail. Unread bytes are dropped, and a blocked Read or Write fails.
func (s *Stream) Close() error { return s.opError("close", s.inner.Close()) }

// CloseWrite ends this side's writing, as Close does, but leaves it reading.
func (s *Stream) CloseWrite() error { return s.opError("close", s.inner.CloseWrite()) }

// SetDeadline sets both deadlines.
func (s *Stream) SetDeadline(t time.Time) error { return s.setDeadline(t, stream.Reads|stream.Writes) }

// SetReadDeadline sets when Read fails with os.ErrDeadlineExceeded. The zero time
// means never.
func (s *Stream) SetReadDeadline(t time.Time) error { return s.setDeadline(t, stream.Reads) }

// SetWriteDeadline is SetReadDeadline for Write. The peer gets exactly the bytes
// that such a Write reports, and the stream stays usable.
func (s *Stream) SetWriteDeadline(t time.Time) error { return s.setDeadline(t, stream.Writes) }

func (s *Stream) setDeadline(t time.Time, of stream.Directions) error {
	return s.opError("set", s.inner.SetDeadline(t, of))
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

// opError returns nil for a nil err.
func (s *Stream) opError(op string, err error) error {
	if err == nil {
		return nil
	}
	return &net.OpError{Op: op, Net: "tagwire", Addr: s.RemoteAddr(), Err: err}
}
