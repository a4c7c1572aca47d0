package stream

import (
	"context"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/wire"
)

// Open opens a stream, once the peer's backlog has room. The caller holds no turn.
func (t *Set) Open(ctx context.Context) (s *Stream, err error) {
	if err := ctx.Err(); err != nil {
		return nil, t.Host.Wrap(err)
	}
	select {
	case t.slots <- struct{}{}:
	case <-t.noOpens.shut:
		return nil, t.noOpens.err
	case <-ctx.Done():
		return nil, t.Host.Wrap(ctx.Err())
	}
	t.Host.Ask(func() {
		if err = t.noOpens.err; err != nil {
			return
		}
		t.opened++
		s = t.newStream(wire.OwnStream(t.opened))
		s.in.window.Grow(wire.MinWindow)
		s.postWindow(wire.KindOpen, s.in.window.Grant())
	})
	return s, err
}

// Accept waits for the next stream in the backlog. The caller holds no turn.
func (t *Set) Accept() (s *Stream, err error) {
	select {
	case s = <-t.backlog:
	case <-t.noAccepts.shut:
		return nil, t.noAccepts.err
	case <-t.Done:
		select {
		case s = <-t.backlog:
		default:
			return nil, t.ended
		}
	}
	t.Host.Ask(s.accepted)
	return s, nil
}

// accepted makes the stream's first window the program's concern, not the pools'.
func (s *Stream) accepted() {
	if !s.live() {
		return
	}
	s.refund()
	s.set.postOpened(s.id, false)
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := &s.in.window; w.Size() == 0 {
		w.Grow(wire.MinWindow)
		s.postWindow(wire.KindWindow, w.Grant())
	}
}

// CloseListener refuses the backlog, and tells the peer to open no more streams.
func (t *Set) CloseListener() {
	if t.noAccepts.err == nil {
		t.Host.Post(hwio.Header{Kind: wire.KindNoStreams})
		t.stopAccepting(t.Host.Wrap(hwio.ErrClosed))
	}
}

// stopAccepting refuses the backlog, and every stream to come.
func (t *Set) stopAccepting(err error) {
	t.noAccepts.close(err)
	for {
		select {
		case s := <-t.backlog:
			t.postOpened(s.id, true)
			if s.live() {
				s.forget()
			}
		default:
			return
		}
	}
}
