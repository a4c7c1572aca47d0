package endpoint

import (
	"context"
	"net"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto"
)

// OpenStream opens a [Stream], which waits in the peer's backlog until the peer
// accepts it. It does not wait for that, unless 128 are there already, and ctx has
// no effect afterwards. The caller must close the stream.
func (e *Endpoint) OpenStream(ctx context.Context) (net.Conn, error) {
	t := &e.streams
	if err := ctx.Err(); err != nil {
		return nil, e.wrap(err)
	}
	select {
	case t.slots <- struct{}{}:
	case <-t.noOpens.shut:
		return nil, t.noOpens.err
	case <-ctx.Done():
		return nil, e.wrap(ctx.Err())
	}
	var s *Stream
	e.ask(func() {
		if t.noOpens.err != nil {
			return
		}
		t.opened++
		s = e.newStream(proto.OwnStream(t.opened))
		s.in.window.Grow(proto.MinWindow)
		s.postWindow(proto.KindOpen, s.in.window.Grant())
	})
	if s == nil {
		return nil, t.noOpens.err
	}
	return s, nil
}

// Streams returns the listener for the streams that the peer opens. Its Accept
// returns a [Stream], and fails once the endpoint has ended and none is left.
//
// An endpoint has one such listener. Closing it refuses the streams that have not
// been accepted, and all later ones, with ErrRetry. It leaves the rest alone.
func (e *Endpoint) Streams() net.Listener { return (*streamListener)(e) }

// streamListener is an Endpoint as a net.Listener.
type streamListener Endpoint

func (l *streamListener) Accept() (net.Conn, error) {
	e, t := (*Endpoint)(l), &l.streams
	var s *Stream
	select {
	case s = <-t.backlog:
	case <-t.noAccepts.shut:
		return nil, t.noAccepts.err
	case <-e.done:
		select {
		case s = <-t.backlog:
		default:
			return nil, e.Err()
		}
	}
	e.ask(s.accepted)
	return s, nil
}

// accepted makes the stream's first window the program's concern, not the pools'.
func (s *Stream) accepted() {
	if !s.live() {
		return
	}
	s.refund()
	s.ep.postSwitch(proto.KindOpened, uint64(s.id), false)
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := &s.in.window; w.Size() == 0 {
		w.Grow(proto.MinWindow)
		s.postWindow(proto.KindWindow, w.Grant())
	}
}

func (l *streamListener) Close() error {
	e := (*Endpoint)(l)
	e.ask(func() {
		if e.streams.noAccepts.err == nil {
			e.postSignal(proto.KindNoStreams, 0, 0)
			e.stopAccepting(e.wrap(hwio.ErrClosed))
		}
	})
	return nil
}

func (l *streamListener) Addr() net.Addr { return StreamAddr{Endpoint: (*Endpoint)(l)} }

// stopAccepting refuses the backlog, and every stream to come.
func (e *Endpoint) stopAccepting(err error) {
	e.streams.noAccepts.close(err)
	for {
		select {
		case s := <-e.streams.backlog:
			e.postSwitch(proto.KindOpened, uint64(s.id), true)
			if s.live() {
				s.forget()
			}
		default:
			return
		}
	}
}
