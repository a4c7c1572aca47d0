package stream

import (
	"sync"

	"github.com/tagwire/tagwire/endpoint/internal/budget"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto/wire"
)

// A stream that this side has opened or accepted always has wire.MinWindow. Any
// more, and the whole window of one in the backlog, comes from two pools: these bytes
// and the worker's share. With those empty, windows stop growing, and a backlog's writers wait.
const endpointWindows = 32 << 20

func (s *Stream) windowHeader(kind uint8, total uint64) hwio.Header {
	return hwio.Header{Kind: kind, A: uint64(s.id), B: total}
}

func (s *Stream) postWindow(kind uint8, total uint64) { s.set.Host.Post(s.windowHeader(kind, total)) }

// growWindow takes n bytes from the pools, if they have that many.
func (s *Stream) growWindow(n int) bool {
	t := s.set
	if n == 0 || t.pooled+n > endpointWindows || !t.Windows.TryTake(n, budget.Full) {
		return false
	}
	t.pooled += n
	s.pooled += n
	s.in.window.Grow(n)
	return true
}

func (s *Stream) refund() {
	s.set.pooled -= s.pooled
	s.set.Windows.Release(s.pooled)
	s.pooled = 0
}

// grant tells the peer of the room that a reader has made.
func (s *Stream) grant() {
	if !s.live() {
		return
	}
	s.mu.Lock()
	s.in.granting = false
	canWait := s.in.window.GrantCanWait()
	s.growWindow(s.in.window.Shortfall())
	total := s.in.window.Grant()
	s.mu.Unlock()
	if canWait {
		s.set.Host.PostWithNext(s.windowHeader(wire.KindWindow, total))
	} else {
		s.postWindow(wire.KindWindow, total)
	}
}

// unownedWindows is the windows of an endpoint that ended before the program had it. They
// stay charged to the worker until Adopt, or peers could fill a listener with bytes
// that nothing bounds.
type unownedWindows struct {
	mu    sync.Mutex
	bytes int
	owned bool
}

// Adopt says that the program has accepted or closed the endpoint, or has had all of
// its streams from a relay. It is safe from any goroutine.
func (t *Set) Adopt() { t.chargeUnowned(0, true) }

func (t *Set) chargeUnowned(add int, own bool) {
	d := &t.unowned
	d.mu.Lock()
	defer d.mu.Unlock()
	d.bytes, d.owned = d.bytes+add, d.owned || own
	if d.owned && d.bytes > 0 {
		t.Windows.Release(d.bytes)
		d.bytes = 0
	}
}
