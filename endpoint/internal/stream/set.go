// Package stream is one endpoint's byte streams, each with its own flow control.
//
// A stream is (1) opened, and waits in the peer's backlog until (2) it is accepted
// or refused. Each side (3) writes as much as the other's window allows, and (4)
// ends its direction, or both.
package stream

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/budget"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto/wire"
)

// maxChunk bounds the bytes in one frame, so that other traffic passes between.
const maxChunk = 256 << 10

// Host is the endpoint, as its streams see it.
type Host interface {
	// Any goroutine that holds no turn may call these.

	// Wrap names the peer in err.
	Wrap(err error) error
	// Call passes m to [Set.OnMessage], even after the endpoint's end, and waits for that.
	Call(m Message)
	// Send sends a frame behind the puts that have started, and waits until it has left.
	Send(ctx context.Context, h hwio.Header, payload []byte) error
	// Wrote says that a Write, which a Shutdown may be waiting for, has returned.
	Wrote()

	// These belong to the turn.

	// Queue is Send for a bare header, without the wait.
	Queue(h hwio.Header)
	// Post sends a bare header, ahead of what waits for puts.
	Post(h hwio.Header)
	// PostWithNext is Post for one that can wait for the next frame, or the next poll.
	PostWithNext(h hwio.Header)
	// Drained says that no stream is left, after [Set.Drain].
	Drained()
}

// Wiring is what a [Set] has of its endpoint.
type Wiring struct {
	Host       Host
	Ref        *actors.Ref     // the endpoint's actor, which passes on each Message
	Done       <-chan struct{} // closed after Disconnect
	Windows    *budget.Share   // the worker's
	MaxPayload int             // of a frame
}

// Set is a part of its endpoint's actor. Its methods belong to that turn, unless
// they say otherwise.
type Set struct {
	// These never change.
	Wiring
	group     *actors.Group
	backlog   chan *Stream  // the peer's, not yet accepted
	slots     chan struct{} // one for each of ours in the peer's backlog
	noOpens   latch
	noAccepts latch

	writes  atomic.Int32 // in progress
	unowned unownedWindows

	// The endpoint's turn owns the rest.
	open     map[wire.StreamID]*Stream // not yet closed by this side
	opened   uint64                    // by this side
	lastPeer wire.StreamID
	pooled   int   // at most endpointWindows
	draining bool  // the host waits to hear of the last stream's end
	ended    error // others may read it once Done is closed
}

// latch is a channel that the turn closes, with the reason.
type latch struct {
	done chan struct{}
	err  error // others may read it once done is closed
}

func (l *latch) close(err error) {
	if l.err == nil {
		l.err = err
		close(l.done)
	}
}

// Init readies t, which must not move afterwards.
func (t *Set) Init(w Wiring) {
	t.Wiring, t.group = w, w.Ref.CQ().Group()
	t.backlog, t.slots = make(chan *Stream, wire.StreamBacklog), make(chan struct{}, wire.StreamBacklog)
	t.noOpens.done, t.noAccepts.done = make(chan struct{}), make(chan struct{})
}

// Writing reports whether a Write is in progress.
func (t *Set) Writing() bool { return t.writes.Load() > 0 }

// Drain has the host told once no stream is left, which may be now. The caller holds no turn.
func (t *Set) Drain() { t.Host.Call(drain{}) }

func (t *Set) reportIfDrained() {
	if t.draining && len(t.open) == 0 {
		t.draining = false
		t.Host.Drained()
	}
}

func (t *Set) each(f func(*Stream)) {
	for _, s := range t.open {
		s.mu.Lock()
		f(s)
		s.mu.Unlock()
	}
}

// Shutdown acts on this side's Shutdown, which lets a Write finish. Opening fails
// with retry, and all else with closed. Each stream's end goes ahead of the endpoint's, which
// may wait for work that the peer does only at EOF.
func (t *Set) Shutdown(closed, retry error) {
	t.noOpens.close(retry)
	t.stopAccepting(closed)
	var idle []*Stream
	t.each(func(s *Stream) {
		if s.out.refusal == nil && !s.out.busy {
			idle = append(idle, s)
		}
		s.in.drop(closed)
		s.out.refusal = closed
	})
	for _, s := range idle {
		s.queueEnd(false)
	}
}

// PeerClosing acts on the peer's Shutdown. It reads and accepts no more, but may still write.
func (t *Set) PeerClosing(closed, retry error) {
	t.noOpens.close(retry)
	t.each(func(s *Stream) {
		if s.offered { // its refusal may come too late, behind the peer's goodbye
			s.fail(t.refusal())
		}
		s.breakWrites(closed)
	})
}

// Disconnect acts on the endpoint's end. What has arrived stays readable, and the
// backlog acceptable.
func (t *Set) Disconnect(ended error) {
	t.noOpens.close(ended)
	t.each(func(s *Stream) {
		if errors.Is(ended, hwio.ErrPeerClosed) {
			s.in.end(io.EOF)
		}
		s.fail(ended)
	})
	t.chargeUnowned(t.pooled, false)
	t.open, t.pooled, t.ended = nil, 0, ended
}
