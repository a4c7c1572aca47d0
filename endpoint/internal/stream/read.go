package stream

import (
	"os"

	"github.com/tagwire/tagwire/proto/wire"
)

// reader is the incoming half of a stream.
type reader struct {
	window   wire.StreamWindow
	queue    byteQueue
	err      error // what follows the queue; nil until no more can arrive
	deadline deadline

	// A Read that waits lends its buffer, which saves a copy.
	lent   []byte
	filled int
	waiter waiter

	granting bool // a grantStream is on its way to the endpoint
}

// Read reads what has arrived, and waits if nothing has.
func (s *Stream) Read(p []byte) (int, error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	in := &s.in
	s.mu.Lock()
	n, err := s.read(p)
	in.window.Read(n)
	grant := !in.granting && in.err == nil && in.window.Due()
	in.granting = in.granting || grant
	s.mu.Unlock()

	if grant {
		s.set.Ref.Tell((*grantStream)(s))
	}
	return n, err
}

func (s *Stream) read(p []byte) (int, error) {
	for in := &s.in; ; {
		switch {
		case in.deadline.expired:
			return 0, os.ErrDeadlineExceeded
		case in.queue.len > 0:
			return in.queue.read(p), nil
		case in.err != nil || len(p) == 0:
			return 0, in.err
		}
		in.lent, in.filled = p, 0
		in.waiter.wait(in.deadline.context(), s.set.group)
		if in.lent = nil; in.filled > 0 {
			return in.filled, nil
		}
	}
}

// Buffered returns how many bytes have arrived and are unread.
func (s *Stream) Buffered() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.in.queue.len
}

// arrive takes in bytes from the peer.
func (in *reader) arrive(data []byte, last bool) error {
	if err := in.window.Arrive(len(data), last); err != nil || in.err != nil {
		return err
	}
	if in.lent != nil { // the queue is empty unless lent is full
		n := copy(in.lent[in.filled:], data)
		in.filled, data = in.filled+n, data[n:]
		in.waiter.wake()
	}
	in.queue.write(data)
	return nil
}

// end has err follow the bytes that have arrived.
func (in *reader) end(err error) {
	if in.err == nil {
		in.err = err
	}
	in.waiter.wake()
}

// drop has err replace them.
func (in *reader) drop(err error) {
	in.queue.clear()
	in.err = err
	in.deadline.stop()
	in.waiter.wake()
}
