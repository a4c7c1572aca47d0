package stream

import (
	"context"
	"errors"
	"os"

	"github.com/tagwire/tagwire/proto/wire"
)

// writer is the outgoing half of a stream.
type writer struct {
	credit   wire.StreamCredit
	refusal  error // why no Write may start
	broken   error // why one that has started must stop too
	ended    bool  // by CloseWrite
	busy     bool  // a Write has started
	deadline deadline
	waiter   waiter
}

// Write returns once p has left the process.
func (s *Stream) Write(p []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	s.set.writes.Add(1)
	n, err := 0, s.out.refusal
	var last bool // a Shutdown has let it finish
	if err == nil {
		s.out.busy = true
		n, err = s.write(p)
		s.out.busy, last = false, s.out.refusal != nil && s.out.broken == nil
	}
	s.set.writes.Add(-1)
	awaited := s.out.refusal != nil
	s.mu.Unlock()

	if last {
		s.set.Ref.Tell(endStream{s, false})
	}
	if awaited {
		s.set.Host.Wrote()
	}
	return n, err
}

func (s *Stream) write(p []byte) (n int, err error) {
	for out := &s.out; ; {
		left := out.credit.Left()
		switch {
		case out.broken != nil:
			return n, out.broken
		case out.deadline.expired:
			return n, os.ErrDeadlineExceeded
		case err != nil && !errors.Is(err, context.Canceled), n == len(p):
			return n, err
		case left == 0:
			out.waiter.wait(out.deadline.context(), s.set.group)
			continue
		}
		chunk, ctx := p[n:][:min(len(p)-n, left, s.set.MaxPayload, maxChunk)], out.deadline.context()
		s.mu.Unlock()
		err = s.set.Host.Send(ctx, s.header(wire.KindBytes, len(chunk) == left), chunk)
		s.mu.Lock()
		if err == nil {
			out.credit.Spend(len(chunk))
			if n += len(chunk); n == len(p) {
				return n, nil
			}
		}
	}
}

// interrupt fails every Write with err, the one in progress too.
func (out *writer) interrupt(err error) {
	out.refusal, out.broken = err, err
	out.deadline.stop()
	out.waiter.wake()
}
