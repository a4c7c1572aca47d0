package stream

import (
	"sync"
	"time"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto/wire"
)

// Stream is ordered bytes in both directions. It is safe from any goroutine.
// Programs get it as an endpoint.Stream, which says what they may rely on.
type Stream struct {
	// These never change.
	set *Set
	id  wire.StreamID

	// The endpoint's turn owns these.
	pooled  int  // bytes of window taken from the pools
	offered bool // this side opened it, and the peer has not accepted it

	reading, writing sync.Mutex // held for the whole of a Read, and of a Write

	mu     sync.Mutex // taken under the turn, so nothing tells an actor under it
	in     reader
	out    writer
	closed bool
}

func (t *Set) newStream(id wire.StreamID) *Stream {
	s := &Stream{set: t, id: id}
	s.in.waiter.mu, s.out.waiter.mu = &s.mu, &s.mu
	if t.open == nil {
		t.open = make(map[wire.StreamID]*Stream)
	}
	t.open[id] = s
	return s
}

// Close ends both directions.
func (s *Stream) Close() error {
	s.mu.Lock()
	again := s.closed
	s.closed = true
	s.in.drop(hwio.ErrClosed)
	s.out.interrupt(hwio.ErrClosed)
	s.mu.Unlock()
	if again {
		return hwio.ErrClosed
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
		return hwio.ErrClosed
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
	s.set.Ref.Tell(endStream{s, both})
}

func (s *Stream) queueEnd(both bool) {
	if !s.live() {
		return
	}
	s.set.Host.Queue(s.header(wire.KindEnd, both))
	if both {
		s.forget()
	}
}

// Directions is a set of a stream's directions.
type Directions uint8

// The directions.
const (
	Reads Directions = 1 << iota
	Writes
)

// SetDeadline moves the deadlines of some directions.
func (s *Stream) SetDeadline(t time.Time, of Directions) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return hwio.ErrClosed
	}
	if of&Reads != 0 {
		s.in.deadline.set(t, &s.mu)
	}
	if of&Writes != 0 {
		s.out.deadline.set(t, &s.mu)
	}
	return nil
}

// header returns that of one of the stream's frames, whose Code is 0 or 1.
func (s *Stream) header(kind uint8, on bool) hwio.Header {
	return hwio.Header{Kind: kind, Code: wire.Switch(on), A: uint64(s.id)}
}

// breakWrites is interrupt for a cause that is not this side's own, and so comes
// second to one that is.
func (s *Stream) breakWrites(err error) {
	if s.out.broken == nil {
		s.out.interrupt(err)
	}
}

func (s *Stream) fail(err error) {
	s.in.end(err)
	s.breakWrites(err)
}

// live reports whether the endpoint still deals with s.
func (s *Stream) live() bool { return s.set.open[s.id] == s }

func (s *Stream) forget() {
	s.refund()
	delete(s.set.open, s.id)
	s.set.reportIfDrained()
}
