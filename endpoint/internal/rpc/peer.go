package rpc

import (
	"context"
	"errors"
	"math"

	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/internal/seqmap"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// Peer is the handlers that a server runs for one endpoint. It is the match.Consumer of
// that endpoint's requests.
type Peer struct {
	// These never change.
	Host     Host
	server   *Server
	requests *match.Peer

	// The endpoint's turn owns these.
	lastSeen uint64 // the peer's latest call
	queried  bool   // the peer awaits the answer about queryID
	queryID  uint64

	handlers Handlers         // the server's, or a private endpoint's own once it has them
	link     fifo.Link[*Peer] // in Server.waiting
	accepted bool
	departed bool                 // it was the peer that began to end the endpoint
	running  int                  // handlers; at most Server.limit
	calls    seqmap.Map[*Request] // those of them that are calls
	lastRun  uint64               // calls start in order, so no later one has
}

// The messages from a server to an endpoint.
type (
	// MayAnswer asks for a call of [Peer.AnswerQuery].
	MayAnswer struct{}
	// Stalled says that the peer's requests wait for the budget.
	Stalled struct{}
	// CallEnded says that a call which a close may be waiting for is over.
	CallEnded struct{}
)

// Init readies p, which must not move afterwards. A private one has no handlers until
// SetHandlers.
func (p *Peer) Init(s *Server, host Host, requests *match.Peer, private bool) {
	p.Host, p.server, p.requests, p.link.Item = host, s, requests, p
	if !private {
		p.handlers = s.handlers
	}
}

var errHandlersSet = errors.New("the endpoint already has its handlers")

// SetHandlers gives a private peer its handlers, once.
func (p *Peer) SetHandlers(handlers Handlers) error {
	m := p.server.matcher
	m.Lock()
	defer m.Unlock()
	if err := m.ClosedFor(p.requests); err != nil {
		return err
	}
	if p.handlers != nil {
		return p.Host.Wrap(errHandlersSet)
	}
	p.handlers = handlers
	p.server.group.Attend()
	p.requests.Tell(MayAnswer{})
	return nil
}

// Accept lets the peer's requests run.
func (p *Peer) Accept() {
	p.server.matcher.Lock()
	defer p.server.matcher.Unlock()
	p.accepted = true
	p.requests.Tell(MayAnswer{})
	p.spareIfDeparted()
	p.Arrived()
}

// spareIfDeparted lets a departed peer's active messages run though its endpoint is then
// closed, as Serve does at once. Those of one that was never accepted cannot.
func (p *Peer) spareIfDeparted() {
	if p.accepted && p.departed {
		p.requests.Spare()
	}
}

// Depart acts on the peer's Closing.
func (p *Peer) Depart() {
	p.server.matcher.Lock()
	defer p.server.matcher.Unlock()
	p.departed = true
	p.spareIfDeparted()
}

// Accepted reports whether Accept has been called.
func (p *Peer) Accepted() bool {
	p.server.matcher.Lock()
	defer p.server.matcher.Unlock()
	return p.accepted
}

// Check implements match.Consumer. It also notes when the request expires.
func (p *Peer) Check(u *match.Unexpected) error {
	request, err := wire.ParseRequest(u.Meta())
	if err != nil {
		return err
	}
	if number := u.Tag(); number != wire.NoCall {
		if number <= p.lastSeen {
			return wire.Violation("call %d after call %d", number, p.lastSeen)
		}
		p.lastSeen = number
	}
	if u.Expiry = 0; request.Timeout != 0 {
		u.Expiry = p.requests.Ref.Now() + request.Timeout
	}
	return nil
}

// Arrived implements match.Consumer. It starts the handlers that may start.
func (p *Peer) Arrived() {
	p.startAll()
	p.server.dispatch()
}

func (p *Peer) startAll() {
	for p.start() {
		continue
	}
}

// start readies the peer's oldest request, and reports whether it could.
func (p *Peer) start() bool {
	s := p.server
	if !p.accepted || p.running == s.limit {
		return false
	}
	u := p.requests.Oldest()
	if u == nil {
		s.matcher.Want(p.requests)
		return false
	}
	cost := handlerCost(u)
	if !s.reserve(p, cost) {
		return false
	}
	s.matcher.Take(u)
	r := p.newRequest(u)
	r.cost = cost
	p.running++
	s.stats.Running++
	if r.IsCall() {
		p.calls.Add(r.number, r)
		p.lastRun = r.number
	}
	s.pool.ready.Push(&r.link)
	return true
}

// OnFrame handles KindQuery and KindCancel, under the turn. Its error is a violation.
func (p *Peer) OnFrame(h hwio.Header) error {
	on, err := wire.SwitchOf(h)
	switch {
	case err != nil:
	case h.Kind == wire.KindCancel:
		p.cancel(h.A, on)
	default:
		p.queried, p.queryID = true, h.A
		p.AnswerQuery()
	}
	return err
}

// AnswerQuery tells the peer whether the handler that it asked about exists. It says no only
// once the program has set the handlers and accepted the peer. It belongs to the turn.
func (p *Peer) AnswerQuery() {
	p.server.matcher.Lock()
	exists := p.queryID <= math.MaxUint32 && p.handlers[uint32(p.queryID)] != nil
	ready := p.handlers != nil && p.accepted
	p.server.matcher.Unlock()
	if p.queried && (exists || ready) {
		p.queried = false
		signal(p.Host, wire.KindKnown, exists, p.queryID)
	}
}

// cancel takes the lock, and acts on a caller that has given up. Expired says that its
// deadline has passed, which the handler's has not if the request was held up on its way.
func (p *Peer) cancel(number uint64, expired bool) {
	m := p.server.matcher
	m.Lock()
	defer m.Unlock()
	if r := p.calls.Get(number); r != nil && expired {
		r.ctx.Expire()
	} else if r != nil {
		r.ctx.Cancel(context.Canceled)
	} else if u := m.Find(p.requests, proto.Exact(number)); u != nil && number != wire.NoCall {
		m.Drop(u, wire.Done, "")
	}
}

// Progress returns the peer's last call that has started, and how many still run.
func (p *Peer) Progress() (lastRun uint64, running int) {
	p.server.matcher.Lock()
	defer p.server.matcher.Unlock()
	return p.lastRun, p.calls.Len()
}

// Disconnect ends the calls of an endpoint that has ended. Active messages that have
// arrived still run.
func (p *Peer) Disconnect(cause error) {
	m := p.server.matcher
	m.Lock()
	defer m.Unlock()
	p.departed = p.departed || errors.Is(cause, hwio.ErrPeerLost)
	p.spareIfDeparted()
	for _, number := range p.calls.Keys() {
		p.calls.Get(number).ctx.Cancel(cause)
	}
	for u := range p.requests.Kept() {
		if u.Tag() != wire.NoCall {
			m.Drop(u, wire.Dropped, "")
		}
	}
}
