package stream

import (
	"context"
	"fmt"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto/wire"
)

// Open opens a stream, once the peer's backlog has room. The caller holds no turn.
func (t *Set) Open(ctx context.Context) (*Stream, error) {
	if err := ctx.Err(); err != nil {
		return nil, t.Host.Wrap(fmt.Errorf("open a stream: %w", err))
	}
	select {
	case t.slots <- struct{}{}:
	case <-t.noOpens.done:
		return nil, t.noOpens.err
	case <-ctx.Done():
		return nil, t.Host.Wrap(fmt.Errorf("open a stream: %w (%d are waiting for the peer to accept them)", ctx.Err(), wire.StreamBacklog))
	}
	var m openStream
	t.Host.Call(&m)
	return m.stream, m.err
}

func (t *Set) openStream() (*Stream, error) {
	if err := t.noOpens.err; err != nil {
		return nil, err
	}
	t.opened++
	s := t.newStream(wire.OwnStream(t.opened))
	s.offered = true
	s.in.window.Grow(wire.MinWindow)
	s.postWindow(wire.KindOpen, s.in.window.Grant())
	return s, nil
}

// Accept waits for the next stream in the backlog. The caller holds no turn.
func (t *Set) Accept() (*Stream, error) {
	s, err := t.Next(nil)
	if err == nil {
		s.Accept()
	}
	return s, err
}

// Accept accepts a stream from [Set.Next]. The caller holds no turn.
func (s *Stream) Accept() { s.set.Host.Call(acceptStream{s}) }

// Refuse refuses one.
func (s *Stream) Refuse() { s.set.Host.Call(refuseStream{s}) }

// Next takes a stream from the backlog, to be accepted or refused. The caller holds no turn.
func (t *Set) Next(stop <-chan struct{}) (s *Stream, err error) {
	select {
	case s = <-t.backlog:
	case <-stop:
		return nil, hwio.ErrClosed
	case <-t.noAccepts.done:
		return nil, t.noAccepts.err
	case <-t.Done:
		select {
		case s = <-t.backlog:
		default:
			return nil, t.ended
		}
	}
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

func (s *Stream) refuse() {
	if s.live() {
		s.set.postOpened(s.id, true)
		s.forget()
	}
}

// CloseListener refuses the backlog, and tells the peer to open no more streams. The
// caller holds no turn.
func (t *Set) CloseListener() { t.Host.Call(closeListener{}) }

// ListenerClosed returns a channel that is closed once no stream may be accepted.
func (t *Set) ListenerClosed() <-chan struct{} { return t.noAccepts.done }

func (t *Set) closeListener() {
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
			s.refuse()
		default:
			return
		}
	}
}
