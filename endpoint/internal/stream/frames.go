package stream

import (
	"fmt"
	"io"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto/wire"
)

// OnFrame handles the frames of streams. Those for one that this side has closed
// are dropped.
func (t *Set) OnFrame(h hwio.Header, payload []byte) error {
	on, err := wire.SwitchOf(h)
	switch {
	case err != nil:
		return err
	case h.Kind == wire.KindOpen:
		return t.onOpen(h)
	case h.Kind == wire.KindNoStreams:
		t.noOpens.close(t.refusal())
		return nil
	case h.Kind == wire.KindOpened:
		select {
		case <-t.slots:
		default:
			return wire.Violation("more streams left the backlog than were opened")
		}
	}
	s := t.open[wire.StreamOf(h)]
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case h.Kind == wire.KindBytes:
		return s.in.arrive(payload, on)
	case h.Kind == wire.KindWindow:
		s.out.waiter.wake()
		return s.out.credit.Raise(h.B)
	case h.Kind == wire.KindEnd:
		s.in.end(io.EOF)
		if on {
			s.breakWrites(hwio.ErrPeerClosed)
		}
	case on:
		s.fail(t.refusal())
	default:
		s.offered = false
	}
	return nil
}

func (t *Set) refusal() error {
	return t.Host.Wrap(fmt.Errorf("it accepts no more streams: %w", hwio.ErrRetry))
}

func (t *Set) onOpen(h hwio.Header) error {
	id := wire.StreamOf(h)
	switch {
	case id.Own() || id <= t.lastPeer:
		return wire.Violation("stream %d opened after stream %d", id, t.lastPeer)
	case len(t.backlog) == wire.StreamBacklog:
		return wire.Violation("more than %d streams wait to be accepted", wire.StreamBacklog)
	}
	t.lastPeer = id
	if t.noAccepts.err != nil {
		t.postOpened(id, true)
		return nil
	}
	s := t.newStream(id)
	_ = s.out.credit.Raise(h.B) // from nothing, it cannot fall
	if s.growWindow(wire.MinWindow) {
		s.postWindow(wire.KindWindow, s.in.window.Grant())
	}
	t.backlog <- s
	t.group.Fed()
	return nil
}

// postOpened tells the peer that a stream has left the backlog.
func (t *Set) postOpened(id wire.StreamID, refused bool) {
	t.Host.Post(hwio.Header{Kind: wire.KindOpened, Code: wire.Switch(refused), A: uint64(id)})
}
