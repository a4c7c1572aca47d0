package endpoint

import (
	"context"
	"errors"
	"os"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto"
)

// streamWriter is the outgoing half of a stream.
type streamWriter struct {
	credit   proto.StreamCredit
	refusal  error // why no Write may start
	broken   error // why one that has started must stop too
	ended    bool  // by CloseWrite
	deadline deadline
	waiter   waiter
}

// Write returns once p has left the process. It waits while the peer has a full
// window of unread bytes.
func (s *Stream) Write(p []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	e := s.ep
	s.mu.Lock()
	e.streams.writes.Add(1)
	n, err := 0, s.out.refusal
	if err == nil {
		n, err = s.write(p)
	}
	e.streams.writes.Add(-1)
	awaited := s.out.refusal != nil
	s.mu.Unlock()

	if awaited {
		e.ref.Tell(reconsider{})
	}
	if err != nil {
		err = s.opError("write", err)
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
			out.waiter.wait(out.deadline.context(), s.ep.group)
			continue
		}
		chunk, ctx := p[n:][:min(len(p)-n, left, s.ep.streams.chunk)], out.deadline.context()
		s.mu.Unlock()
		err = s.ep.sendAs(ctx, chunk, func(op *sendOp) { s.shape(op, proto.KindBytes, len(chunk) == left) })
		s.mu.Lock()
		if err == nil {
			out.credit.Spend(len(chunk))
			if n += len(chunk); n == len(p) {
				return n, nil
			}
		}
	}
}

// shape makes op a frame of the stream's. It joins the flow of replies, which needs
// no credit but keeps behind earlier puts.
func (s *Stream) shape(op *sendOp, kind uint8, on bool) {
	op.space, op.frame = proto.Replies, hwio.Header{Kind: kind, Code: proto.Switch(on), A: uint64(s.id)}
}

// interrupt fails every Write with err, the one in progress too.
func (out *streamWriter) interrupt(err error) {
	out.refusal, out.broken = err, err
	out.deadline.stop()
	out.waiter.wake()
}
