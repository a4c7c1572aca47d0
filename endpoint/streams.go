package endpoint

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto"
)

// maxChunk bounds the bytes in one frame, so that other traffic passes between.
const maxChunk = 256 << 10

// streams is an endpoint's streams.
type streams struct {
	// These never change.
	chunk     int           // bytes in a frame
	backlog   chan *Stream  // the peer's, not yet accepted
	slots     chan struct{} // one for each of ours in the peer's backlog
	noOpens   gate
	noAccepts gate

	writes  atomic.Int32 // in progress
	deposit deposit

	// The endpoint's turn owns the rest.
	open     map[proto.StreamID]*Stream // not yet closed by this side
	opened   uint64                     // by this side
	lastPeer proto.StreamID
	pooled   int  // at most endpointWindows
	draining bool // the endpoint closes with its last stream
}

// gate is a channel that the turn closes, with the reason.
type gate struct {
	shut chan struct{}
	err  error // others may read it once shut is closed
}

func (g *gate) close(err error) {
	if g.err == nil {
		g.err = err
		close(g.shut)
	}
}

func (t *streams) init(caps hwio.Caps) {
	t.chunk = min(caps.MaxPayload, maxChunk)
	t.backlog, t.slots = make(chan *Stream, proto.StreamBacklog), make(chan struct{}, proto.StreamBacklog)
	t.noOpens.shut, t.noAccepts.shut = make(chan struct{}), make(chan struct{})
}

// onStream handles the frames of streams. Those for one that this side has closed
// are dropped.
func (e *Endpoint) onStream(h hwio.Header, payload []byte) error {
	on, err := proto.SwitchOf(h)
	switch {
	case err != nil:
		return err
	case h.Kind == proto.KindOpen:
		return e.onOpen(h)
	case h.Kind == proto.KindNoStreams:
		e.streams.noOpens.close(e.streamsRefused())
		return nil
	case h.Kind == proto.KindOpened:
		select {
		case <-e.streams.slots:
		default:
			return proto.Violation("more streams left the backlog than were opened")
		}
	}
	s := e.streams.open[proto.StreamOf(h)]
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case h.Kind == proto.KindBytes:
		return s.in.arrive(payload, on)
	case h.Kind == proto.KindWindow:
		s.out.waiter.wake()
		return s.out.credit.Raise(h.B)
	case h.Kind == proto.KindEnd:
		s.in.end(io.EOF)
		if on {
			s.breakWrites(hwio.ErrPeerClosed)
		}
	case on:
		s.fail(e.streamsRefused())
	}
	return nil
}

func (e *Endpoint) streamsRefused() error {
	return e.wrap(fmt.Errorf("it accepts no more streams: %w", ErrRetry))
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

func (e *Endpoint) onOpen(h hwio.Header) error {
	t, id := &e.streams, proto.StreamOf(h)
	switch {
	case id.Own() || id <= t.lastPeer:
		return proto.Violation("stream %d opened after stream %d", id, t.lastPeer)
	case len(t.backlog) == proto.StreamBacklog:
		return proto.Violation("more than %d streams wait to be accepted", proto.StreamBacklog)
	}
	t.lastPeer = id
	if t.noAccepts.err != nil {
		e.postSwitch(proto.KindOpened, uint64(id), true)
		return nil
	}
	s := e.newStream(id)
	_ = s.out.credit.Raise(h.B) // from nothing, it cannot fall
	if s.growWindow(proto.MinWindow) {
		s.postWindow(proto.KindWindow, s.in.window.Grant())
	}
	t.backlog <- s
	e.group.Fed()
	return nil
}

// live reports whether the endpoint still deals with s.
func (s *Stream) live() bool { return s.ep.streams.open[s.id] == s }

// endStream tells the endpoint of CloseWrite, or with both, of Close.
type endStream struct {
	stream *Stream
	both   bool
}

func (m endStream) run() {
	s, e := m.stream, m.stream.ep
	if !s.live() {
		return
	}
	op := e.pooledOp(e.sends.futures.New(), 0, nil) // which nobody waits for
	s.shape(op, proto.KindEnd, m.both)
	e.start(op, false)
	if m.both {
		s.forget()
	}
}

func (s *Stream) forget() {
	s.refund()
	delete(s.ep.streams.open, s.id)
	s.ep.closeIfDrained()
}

func (e *Endpoint) closeIfDrained() {
	if t := &e.streams; t.draining && len(t.open) == 0 {
		t.draining = false
		e.beginShutdown(e.cfg.CloseTimeout)
	}
}

// CloseWhenDrained closes e once it has no streams.
func (*Worker) CloseWhenDrained(e *Endpoint) {
	e.ask(func() {
		e.streams.draining = true
		e.closeIfDrained()
	})
}

func (e *Endpoint) eachStream(f func(*Stream)) {
	for _, s := range e.streams.open {
		s.mu.Lock()
		f(s)
		s.mu.Unlock()
	}
}

// shutDownStreams acts on this side's Shutdown, which lets a Write finish.
func (e *Endpoint) shutDownStreams(closed error) {
	e.streams.noOpens.close(e.retryError(hwio.ErrClosed))
	e.stopAccepting(closed)
	e.eachStream(func(s *Stream) {
		s.in.drop(closed)
		s.out.refusal = closed
	})
}

// refuseStreams acts on the peer's Shutdown. It reads no more, but may still write.
func (e *Endpoint) refuseStreams(closed error) {
	e.streams.noOpens.close(e.retryError(hwio.ErrPeerClosed))
	e.eachStream(func(s *Stream) { s.breakWrites(closed) })
}

// disconnectStreams acts on the endpoint's end. What has arrived stays readable,
// and the backlog acceptable.
func (e *Endpoint) disconnectStreams(ended error) {
	e.streams.noOpens.close(ended)
	e.eachStream(func(s *Stream) {
		if errors.Is(ended, hwio.ErrPeerClosed) {
			s.in.end(io.EOF)
		}
		s.fail(ended)
	})
	e.settleDeposit(e.streams.pooled, false)
	e.streams.open, e.streams.pooled = nil, 0
}
