package endpoint

import (
	"sync/atomic"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto"
)

// The short cuts for the commonest receive: a small plain message, into host
// memory that is large enough. Each gives up, having changed nothing, on
// anything else, and leaves it to the general path.

// expressPolls is how long a blocking receive keeps the turn before it posts
// itself: about a round trip between distant cores.
const expressPolls = 128

// backlogAfter is how many messages in a row suggest that more are waiting. A
// wrong guess costs one empty poll.
const backlogAfter = 16

// express is a receive that waits under the turn, and so needs no
// future and no place in the queue. It ranks behind every posted receive, which
// is fair, since any that is newer began while it was still being called.
type express struct {
	waiting bool
	match   proto.Match
	buf     []byte

	tag  uint64
	size int // negative until it has a message

	// backlog is a hint, for any goroutine, that a poll stopped with frames to spare.
	backlog    atomic.Bool
	unanswered int // messages taken since the last wrong guess
	unpolled   int // see pollEvery
}

// recvBacklog tries to finish a receive with the next frame of a backlog. A
// receiver that has fallen behind then posts nothing until it has caught up.
func (e *Endpoint) recvBacklog(match proto.Match, buf []byte) (info Info, done bool) {
	if !e.memory.IsHost(buf) || !e.cq.Enter() {
		return Info{}, false
	}
	x := &e.express
	x.waiting, x.match, x.buf, x.size = true, match, buf, -1
	if x.unpolled++; x.unpolled%pollEvery == 0 {
		e.cq.Poll()
	} else {
		e.lanes[0].Receive()
	}
	x.waiting, x.buf = false, nil
	if x.size < 0 {
		x.backlog.Store(false)
		x.unanswered = 0
	}
	info = Info{x.tag, x.size, e}
	e.cq.Leave()
	return info, info.Len >= 0
}

// recvExpress tries to finish a receive within a few polls.
func (e *Endpoint) recvExpress(match proto.Match, buf []byte) (info Info, done bool) {
	if !e.cq.Solo() || !e.cq.Enter() {
		return Info{}, false
	}
	x := &e.express
	x.size = -1
	if e.life.heard && e.life.ended == nil {
		x.waiting, x.match, x.buf = true, match, buf
		// Every lane gets a poll, however long this one keeps winning.
		if !e.cq.Poll() {
			e.lanes[0].Linger(expressPolls)
		}
		x.waiting, x.buf = false, nil
	}
	info = Info{x.tag, x.size, e}
	e.cq.Leave()
	return info, info.Len >= 0
}

// Message implements lane.Host.
func (a *endpointActor) Message(tag uint64, payload []byte) (taken, more bool) {
	e := (*Endpoint)(a)
	o, size := &e.origins[proto.Tags], len(payload)
	m, credit := o.matcher, proto.CreditFor(size)
	if size > proto.MaxEager || e.life.deaf || e.life.closing() {
		return false, true
	}
	m.mu.Lock()
	if !o.accepted || !m.isOpen(o) || !o.window.Allows(credit) {
		m.mu.Unlock()
		return false, true
	}
	if p := m.queues.FindPosted(&o.lists, tag); p != nil {
		op := p.Owner
		if taken = op.mode == intoBuffer && size <= len(op.target.Bytes) && op.target.Kind == hwio.Host; taken {
			m.queues.Unpost(p)
			copy(op.target.Bytes, payload)
			m.finish(op, Info{tag, size, e}, nil)
		}
	} else if x := &e.express; x.waiting && x.match.Matches(tag) && size <= len(x.buf) && !m.queues.HasArrived(&o.lists) {
		x.waiting, x.tag, x.size = false, tag, copy(x.buf, payload)
		taken = true
	}
	if taken {
		e.counters.received[proto.Eager].add(size)
		e.express.unanswered++
		if o.window.Pass(credit); o.window.Due() {
			o.nudge()
		}
	}
	// What follows is better left in the transport than kept as unexpected: its
	// receive is probably about to be posted.
	more = m.queues.Wanted(&o.lists)
	m.unlock()
	if x := &e.express; x.unanswered >= backlogAfter && !more && !x.backlog.Load() {
		x.backlog.Store(true)
	}
	return taken, more
}

// takeKept receives a message that has already arrived whole. The lock is held.
func (m *matcher) takeKept(from *origin, match proto.Match, buf []byte) (info Info, done bool) {
	a := m.find(from, match)
	if a == nil || a.inbound != nil || len(a.payload()) > len(buf) || m.closedFor(from) != nil {
		return Info{}, false
	}
	info = Info{a.node.Tag, copy(buf, a.payload()), a.origin.ep}
	m.take(a)
	a.recycle()
	return info, true
}
