package match

import (
	"cmp"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto/wire"
)

// maxPrefetch is the largest message, in bytes, that a poll takes from a socket ahead
// of its receive. For one that small, a poll of its own costs more than a second copy.
const maxPrefetch = 512

// Deliver takes in an eager message, under the turn, and reports whether the poll should
// go on. Its error is a violation.
func (p *Peer) Deliver(h hwio.Header, payload []byte) (more bool, err error) {
	m, credit := p.Matcher, wire.CreditFor(len(payload))
	m.mu.Lock()
	defer m.Unlock()
	if err := cmp.Or(p.settle(), p.window.Charge(credit)); err != nil {
		return false, err
	}
	if op := p.postedFor(h); op != nil && p.handOver(op, h.A, payload) {
		p.consume(credit)
		if p.inPlace.usable.Load() {
			m.handedOver++
		}
	} else if u, err := p.copyFrame(h, payload); err != nil || !p.enqueue(u, credit) {
		p.consume(credit)
		return true, err
	}
	if p.Space != wire.Tags {
		return true, nil
	}
	if m.queues.Wanted(&p.lists) && !p.inPlace.reading {
		if p.inPlace.usable.Load() && m.queues.HasArrived(&p.lists) { // so those receives want others
			m.prefer(p)
		}
		return true, nil
	}
	if m.PostsAhead.Load() {
		m.PostsAhead.Store(false)
	}
	// The next message is better left in the transport, if its receive is about to come.
	if p.inPlace.usable.Load() {
		m.prefer(p)
	} else if len(payload) <= maxPrefetch {
		return true, nil
	}
	m.pollCut = true
	return false, nil
}

// backlogRun is how many messages, between two posts, suggest that more are in their ring.
const backlogRun = 32

// Behind follows a post, and reports whether receives are probably being posted for
// messages that have arrived.
func (m *Matcher) Behind() bool {
	run := m.handedOver
	m.handedOver = 0
	return run >= backlogRun
}

// postedFor returns the receive, if any, that is first in line for a message with no meta.
func (p *Peer) postedFor(h hwio.Header) *Recv {
	if h.Flags != 0 || h.Aux != 0 || !p.accepted || !p.maySkipQueue() || p.sentLast || p.Matcher.ClosedFor(p) != nil {
		return nil
	}
	if posted := p.Matcher.queues.FindPosted(&p.lists, h.A); posted != nil {
		return posted.Owner
	}
	return nil
}

// handOver gives a posted receive a message straight from the transport, if it can.
func (p *Peer) handOver(op *Recv, tag uint64, payload []byte) bool {
	m := p.Matcher
	switch {
	case op.mode == IntoBuffer && op.Target.OnHost():
		m.queues.Unpost(&op.node)
		m.fillHost(op, Info{tag, len(payload), p}, payload)
	case op.sub != nil && len(payload) <= m.MaxMessage && op.sub.keepsUp():
		op.sub.push(tag, p, NewBuffer(payload))
	default:
		return false
	}
	return true
}

// copyFrame keeps the message of an eager frame.
func (p *Peer) copyFrame(h hwio.Header, payload []byte) (*Unexpected, error) {
	meta, _, err := wire.CutMeta(h, payload)
	if err != nil {
		return nil, err
	}
	u := newUnexpected(len(payload))
	copy(u.buf, payload)
	u.address(p, h.A)
	u.meta, u.framed = len(meta), h.Flags&wire.FlagFramed != 0
	return u, p.check(u)
}

// check validates a message in our own copy, which the peer cannot rewrite. It needs the
// turn, and not the lock.
func (p *Peer) check(u *Unexpected) (err error) {
	switch {
	case p.sentLast:
		err = wire.Violation("a message after the sender's last")
	case p.Consumer != nil:
		err = p.Consumer.Check(u)
	case u.framed:
		_, err = wire.ParseLengths(nil, u.Meta(), u.Info().Len)
	}
	return err
}

// enqueue takes in a message, unless this side has closed.
func (p *Peer) enqueue(u *Unexpected, credit int) bool {
	m := p.Matcher
	if m.ClosedFor(p) != nil {
		return false
	}
	u.credit = credit
	if !p.accepted {
		u.held.Item = u
		p.held.Push(&u.held)
		return true
	}
	m.queues.NumberArrived(&u.node)
	m.offer(u)
	if p.Consumer != nil {
		p.Consumer.Arrived()
	}
	return true
}
