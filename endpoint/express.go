package endpoint

import (
	"sync/atomic"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/wire"
	"github.com/tagwire/tagwire/proto"
)

// The short cuts for the commonest receive: a small plain message, into host
// memory that is large enough. Each gives up, having changed nothing, on
// anything else, and leaves it to the general path.

const (
	// expressSpins is how many loads a blocking receive spends on the ring, under
	// the turn, before it posts itself: about a round trip between distant cores.
	expressSpins = 2000
	// backlogAfter is how many messages in a row suggest that more are waiting. A
	// wrong guess costs one load.
	backlogAfter = 16
)

// express is the state of receives that take their message straight from the
// transport, and so need no future and no place in the queue.
type express struct {
	// backlog is a hint, for any goroutine, that the next message has arrived. A
	// receiver that has fallen behind then posts nothing until it has caught up.
	backlog atomic.Bool

	// The endpoint's turn owns these.
	usable   bool // lane 0 can peek, and the peer has spoken
	run      int  // messages since the hint was last wrong
	unpolled int  // see pollEvery
}

// recvExpress takes the next message in the transport, if it is this receive's.
// The result's From is nil if not.
func (e *Endpoint) recvExpress(match proto.Match, buf []byte, spins int) (info Info) {
	if !e.memory.IsHost(buf) || !e.cq.Enter() {
		return Info{}
	}
	x := &e.express
	if x.usable && !e.life.closing() {
		l := e.routes.Lanes[0]
		if x.unpolled++; x.unpolled%pollEvery == 0 {
			l.KeepPolling()
			e.cq.Poll() // the other lanes' turn, however long this one keeps winning
		}
		tag, payload := l.PeekMessage(spins)
		if payload == nil {
			x.run = 0
			if x.backlog.Load() {
				x.backlog.Store(false)
			}
		} else if match.Matches(tag) && len(payload) <= len(buf) && e.passMessage(tag, len(payload)) {
			copySmall(buf, payload)
			l.SkipMessage(len(payload))
			info = Info{tag, len(payload), e}
		}
	}
	e.cq.Leave()
	return info
}

// passMessage accounts for a message that is to bypass the queues, unless
// something in them comes first.
func (e *Endpoint) passMessage(tag uint64, size int) (passed bool) {
	o := &e.origins[wire.Tags]
	m, credit := o.matcher, wire.CreditFor(size)
	m.mu.Lock()
	passed = o.admits(size, credit) && !m.queues.HasArrived(&o.lists) &&
		(!m.queues.Wanted(&o.lists) || m.queues.FindPosted(&o.lists, tag) == nil)
	if passed {
		o.pass(size, credit)
	}
	m.unlock()
	return passed
}

// admits reports whether a message is entirely in order. The lock is held.
func (o *origin) admits(size, credit int) bool {
	return o.accepted && o.matcher.isOpen(o) && o.window.Allows(credit) && size <= wire.MaxEager
}

// pass accounts for a message that is never kept. The lock and the turn are held.
func (o *origin) pass(size, credit int) {
	o.ep.counters.received[proto.Eager].add(size)
	if o.window.Pass(credit); o.window.Due() {
		o.nudge()
	}
}

// copySmall is copy, without the call for one word.
func copySmall(dst, src []byte) {
	if len(src) == 8 {
		*(*[8]byte)(dst) = [8]byte(src)
	} else {
		copy(dst, src)
	}
}

// Message implements link.Host, for a message whose receive is posted.
//
// It stops a poll when the receives run out. What follows is better left in the
// transport than kept as unexpected: its receive is probably about to come.
func (a *endpointActor) Message(tag uint64, payload []byte) (taken, more bool) {
	e := (*Endpoint)(a)
	o, x, size := &e.origins[wire.Tags], &e.express, len(payload)
	m, credit := o.matcher, wire.CreditFor(size)
	m.mu.Lock()
	if e.life.closing() || !o.admits(size, credit) {
		m.mu.Unlock()
		return false, true
	}
	if p := m.queues.FindPosted(&o.lists, tag); p != nil {
		op := p.Owner
		if taken = op.mode == intoBuffer && size <= len(op.target.Bytes) && op.target.Kind == hwio.Host; taken {
			m.queues.Unpost(p)
			copySmall(op.target.Bytes, payload)
			m.finish(op, Info{tag, size, e}, nil)
			o.pass(size, credit)
			x.run++
		}
	}
	more = m.queues.Wanted(&o.lists) || !taken && (!x.backlog.Load() || m.queues.HasArrived(&o.lists))
	m.unlock()
	if !more && x.run >= backlogAfter && x.usable && !x.backlog.Load() {
		x.backlog.Store(true)
	}
	return taken, more
}

// takeKept receives a message that has already arrived whole. The lock is held.
// The result's From is nil if there is none.
func (m *matcher) takeKept(from *origin, match proto.Match, buf []byte) (info Info) {
	a := m.find(from, match)
	if a == nil || a.inbound != nil || len(a.payload()) > len(buf) || m.closedFor(from) != nil || !m.memory.IsHost(buf) {
		return Info{}
	}
	info = Info{a.node.Tag, copy(buf, a.payload()), a.origin.ep}
	m.take(a)
	a.recycle()
	return info
}
