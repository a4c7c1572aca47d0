package rpc

import (
	"context"
	"fmt"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/budget"
	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/internal/config"
	"github.com/tagwire/tagwire/internal/fifo"
)

// Server gives a worker's requests to its handlers. Its matcher's lock guards it and its
// peers. Exported methods take that lock, and the others need it held unless they say so.
type Server struct {
	// Timer, if not nil, times the handlers. It is set before the first peer.
	Timer *Timer

	// These never change.
	matcher *match.Matcher
	group   *actors.Group
	limit   int
	share   *budget.Share
	ctx     context.Context // of active messages
	stop    context.CancelCauseFunc

	handlers Handlers
	waiting  fifo.Queue[*Peer] // for room in share
	pool     handlerPool
	epoch    epoch
	stats    Stats
}

// Handler is the program's handler for one id.
type Handler interface {
	// NewRequest returns a request that has only its Body set.
	NewRequest(from *Peer, id uint32, header []byte, size int) *Request
}

// Handlers is handlers by id.
type Handlers map[uint32]Handler

// Stats counts a server's handlers.
type Stats struct {
	Running                     int
	Succeeded, Failed, Panicked uint64
}

// Init readies s to run, for each peer, up to limit handlers of the requests in m.
func (s *Server) Init(m *match.Matcher, group *actors.Group, limit int, share *budget.Share) {
	s.matcher, s.group, s.limit, s.share, s.handlers = m, group, limit, share, make(Handlers)
	s.ctx, s.stop = context.WithCancelCause(context.Background())
}

// Handle makes h the handler for id, for every peer that is not private.
func (s *Server) Handle(id uint32, h Handler) error {
	s.matcher.Lock()
	defer s.matcher.Unlock()
	if err := s.matcher.ClosedFor(nil); err != nil {
		return err
	}
	if s.handlers[id] != nil {
		return fmt.Errorf("tagwire: id %d already has a handler", id)
	}
	s.handlers[id] = h
	s.group.Attend()
	return nil
}

// Stats returns the counts so far.
func (s *Server) Stats() Stats {
	s.matcher.Lock()
	defer s.matcher.Unlock()
	return s.stats
}

// finish gives r's place to the next request.
func (s *Server) finish(r *Request) {
	p := r.peer
	p.running--
	s.stats.Running--
	switch {
	case !r.returned:
		s.stats.Panicked++
	case r.failed:
		s.stats.Failed++
	default:
		s.stats.Succeeded++
	}
	if r.IsCall() {
		p.calls.Remove(r.number)
		if s.matcher.ClosedFor(p.requests) != nil {
			p.requests.Tell(CallEnded{})
		}
	}
	if s.share.Release(r.cost); s.waiting.Len() == 0 {
		p.startAll()
	} else {
		s.shareOut(p)
	}
}

// A running handler counts against the budget. A peer can always run one. Peers that
// wait to run more take turns at the room that others leave.

// fewHandlers is how many handlers a peer may run from the last of the share.
const fewHandlers = 8

// handlerCost is the memory that the handler of a request takes, without a large payload.
func handlerCost(u *match.Unexpected) int { return config.HandlerCost + u.Capacity() }

// reserve takes the room for p's next handler, or else has p wait its turn.
func (s *Server) reserve(p *Peer, cost int) bool {
	if p.running == 0 {
		s.share.Take(cost)
		return true
	}
	upTo := budget.ThreeQuarters
	if p.running < fewHandlers {
		upTo = budget.Full
	}
	if s.share.TryTake(cost, upTo) {
		return true
	}
	if s.waiting.Len() == 0 {
		p.requests.Tell(Stalled{})
	}
	s.enqueue(p)
	return false
}

func (s *Server) enqueue(p *Peer) {
	if !s.waiting.Has(&p.link) {
		s.waiting.Push(&p.link)
	}
}

// shareOut gives the room that one of p's handlers has left to the peers that wait.
func (s *Server) shareOut(p *Peer) {
	if p.running == 0 {
		p.start()
	}
	s.enqueue(p)
	for s.waiting.Len() > 0 {
		switch next := s.waiting.Pop(); {
		case next.start():
			s.enqueue(next)
		case s.waiting.Has(&next.link): // the share is spent
			return
		}
	}
}
