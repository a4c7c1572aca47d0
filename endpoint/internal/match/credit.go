package match

import (
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto/wire"
)

// The receiver's side of credit. A sender that has run out says so, and gets:
//
//   - more credit, if its window can grow or has been consumed;
//   - otherwise a Want, as soon as some receive could take a message of its, so
//     that a full budget cannot hide that message.
//
// The exported methods here belong to the endpoint's turn.

// Regrant asks an endpoint to call [Peer.Regrant].
type Regrant struct{ Peer *Peer }

// consume frees credit.
func (p *Peer) consume(credit int) {
	p.window.Consume(credit)
	if p.window.Due() {
		p.requestRegrant()
	}
}

func (p *Peer) requestRegrant() {
	if !p.regranting && !p.disconnected {
		p.regranting = true
		p.Tell(Regrant{p})
	}
}

// signal posts a frame that is only a header. It needs the turn, and not the lock.
func (p *Peer) signal(kind uint8, value uint64) {
	p.Host.Post(&lane.Packet{Frame: hwio.Frame{Header: hwio.Header{Kind: kind, Code: uint16(p.Space), A: value}}})
}

// GrantFirstCredit also tells the peer that this endpoint is running.
func (p *Peer) GrantFirstCredit() {
	p.Matcher.mu.Lock()
	p.window.Grow()
	total := p.window.Grant()
	p.Matcher.Unlock()
	p.signal(wire.KindCredit, total)
}

// OnCredit handles KindStarved and KindReturn. Its error is a violation.
func (p *Peer) OnCredit(h hwio.Header) error {
	p.Matcher.mu.Lock()
	defer p.Matcher.Unlock()
	if err := p.settle(); err != nil {
		return err
	}
	if h.Kind == wire.KindReturn {
		return p.window.Return(h.A)
	}
	if h.A > p.window.Granted()+uint64(wire.CreditFor(wire.MaxEager)) {
		return wire.Violation("a sender that was granted %d asks for credit up to %d", p.window.Granted(), h.A)
	}
	// Even if credit is already on its way, the sender has had to wait for it.
	p.grown = p.window.Grow() || p.grown
	if h.A > p.window.Granted() {
		p.need = h.A
	}
	p.requestRegrant()
	return nil
}

// RetryBudget is Regrant for a sender that may be waiting for what others have given back.
func (p *Peer) RetryBudget() {
	p.Matcher.mu.Lock()
	p.grown = p.need != 0 && p.window.Stunted() && p.window.Grow() || p.grown
	p.Matcher.Unlock()
	p.Regrant()
}

// Regrant sends the peer whatever credit, or higher limit on announcements, is due.
func (p *Peer) Regrant() {
	atLimit := p.announced.mayRise()
	d := p.decideCredit(atLimit)
	if d.overBudget {
		p.Host.AwaitBudget("messages")
	}
	if atLimit && !p.raiseLimit(d.awaited) {
		p.Host.AwaitBudget("announcements")
	}
	switch g := &p.grant; {
	case d.kind == 0:
	case g.queued:
		p.signal(d.kind, d.total)
	default:
		g.Header = hwio.Header{Kind: d.kind, Code: uint16(p.Space), A: d.total}
		g.Sender, g.queued = g, true
		if d.canWait {
			p.Host.PostWithNext(&g.Packet)
		} else {
			p.Host.Post(&g.Packet)
		}
	}
}

// grant is a credit frame that is used again, so that a steady flow of messages
// allocates nothing.
type grant struct {
	lane.Packet
	queued bool
}

func (g *grant) Returned(bool) { g.queued = false }

// creditDecision is what a sender should get.
type creditDecision struct {
	kind  uint8 // of frame, or 0 for none
	total uint64
	// canWait says that the sender is not short, and that all of its messages have been taken. Their
	// receiver is then about to answer or to poll, and the frame can leave with that.
	canWait    bool
	awaited    bool // a receive may want one of its messages
	overBudget bool // it is left waiting only because the budget is spent
}

// decideCredit takes the lock. AtLimit says that the sender can announce no more.
func (p *Peer) decideCredit(atLimit bool) (d creditDecision) {
	m, w := p.Matcher, &p.window
	m.mu.Lock()
	defer m.Unlock()
	starved := p.need != 0 && !p.disconnected
	d.awaited = (starved || atLimit) && p.accepted && p.isAwaited()
	wanted := starved && d.awaited
	urgent := wanted || starved && p.grown
	d.canWait = !starved && !p.grown && w.Held() == 0
	p.regranting, p.wanted, p.grown = false, false, false
	m.starved.Remove(&p.starvedLink)

	switch {
	case w.Due() || urgent && w.Grantable() >= p.need:
		p.need = 0 // a sender that is still short says so again
		d.kind, d.total = wire.KindCredit, w.Grant()
	case wanted:
		p.need = 0
		d.kind = wire.KindWant
	}
	if (p.need != 0 || atLimit) && !p.disconnected {
		m.starved.Push(&p.starvedLink)
	}
	d.overBudget = p.need != 0 && w.Stunted()
	return d
}

// isAwaited reports whether something waits for a message of the peer's. A consumer that
// has taken them all is like a posted receive.
func (p *Peer) isAwaited() bool {
	return p.wanted || p.Matcher.queues.Wanted(&p.lists) || p.Consumer != nil && p.Oldest() == nil
}
