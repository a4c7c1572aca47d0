package endpoint

import (
	"sync"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto"
)

// A stream that this side has opened or accepted always has proto.MinWindow. Any
// more, and the whole window of one in the backlog, comes from two pools, in bytes.
// With those empty, windows stop growing, and a backlog's writers wait.
const (
	endpointWindows = 32 << 20
	workerWindows   = 256 << 20
)

func (s *Stream) postWindow(kind uint8, total uint64) {
	s.ep.postFrame(hwio.Frame{Header: hwio.Header{Kind: kind, A: uint64(s.id), B: total}})
}

// growWindow takes n bytes from the pools, if they have that many.
func (s *Stream) growWindow(n int) bool {
	e := s.ep
	if n == 0 || e.streams.pooled+n > endpointWindows || !e.worker.windows.TryAcquire(int64(n)) {
		return false
	}
	e.streams.pooled += n
	s.pooled += n
	s.in.window.Grow(n)
	return true
}

func (s *Stream) refund() {
	s.ep.streams.pooled -= s.pooled
	s.ep.worker.windows.Release(int64(s.pooled))
	s.pooled = 0
}

// grantStream tells the endpoint that a reader has made room.
type grantStream Stream

func (m *grantStream) run() {
	s := (*Stream)(m)
	if !s.live() {
		return
	}
	s.mu.Lock()
	s.in.granting = false
	s.growWindow(s.in.window.Shortfall())
	total := s.in.window.Grant()
	s.mu.Unlock()
	s.postWindow(proto.KindWindow, total)
}

// deposit is the windows of an endpoint that ended before it was accepted. They stay
// charged to the worker until it is accepted or closed, or peers could fill a
// listener's backlog with bytes that nothing bounds.
type deposit struct {
	mu    sync.Mutex
	bytes int
	owned bool
}

func (e *Endpoint) settleDeposit(add int, own bool) {
	d := &e.streams.deposit
	d.mu.Lock()
	defer d.mu.Unlock()
	d.bytes, d.owned = d.bytes+add, d.owned || own
	if d.owned && d.bytes > 0 {
		e.worker.windows.Release(int64(d.bytes))
		d.bytes = 0
	}
}
