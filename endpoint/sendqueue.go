package endpoint

import (
	"errors"

	"github.com/tagwire/tagwire/endpoint/internal/route"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/internal/scratch"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto/wire"
)

const (
	// pollEvery is how many sends in a row may finish at once before one of them
	// polls, so that a sender that never waits still sees its credit arrive.
	pollEvery = 64
	// queuedSend is how many of those an async send counts as if it has to queue. Left
	// until its sender waits, a queue would outgrow the ring, and so never end.
	queuedSend = 8
)

// sendQueue is the sending side of one space: its order and its credit.
type sendQueue struct {
	space   wire.Space
	waiting fifo.Queue[*sendOp] // not yet given to the lane
	started uint64              // sends ever queued
	refusal error               // why no send may start, once none may

	granted, spent uint64 // credit, in totals; spent <= granted
	asked          uint64 // the total that the peer knows we wait for
	wanted         uint64 // sends up to this number are announced if they lack credit

	announced, limit int  // weight, of the announcements that the peer has not matched
	stalled          bool // at that limit
	unpolled         int  // see pollEvery
}

// trySend writes a frame with no meta straight to the transport, with no need of an operation.
// If it fails, the caller must start the same frame before it leaves the turn.
func (e *Endpoint) trySend(q *sendQueue, kind uint8, code uint16, a uint64, data []byte, async bool) bool {
	credit, lane := q.creditFor(len(data)), e.routes.Lanes[0]
	var hold memh.HostRef
	if len(data) > e.routes.AlwaysEager || q.waiting.Len() > 0 || q.refusal != nil || !q.affords(credit) ||
		e.remote.Barrier.Up() || e.batches && lane.Corks(async) || !e.memory.HoldHost(&hold, data) {
		return false
	}
	sent := lane.TryInline(kind, code, a, data)
	if hold.Release(); !sent {
		return false
	}
	q.spent += uint64(credit)
	e.counters.eagerSent.Add(len(data))
	e.countSends(q, 1)
	if async && e.batches {
		lane.NoteAsync()
	}
	return true
}

// countSends polls, if that is due.
func (e *Endpoint) countSends(q *sendQueue, n int) {
	if q.unpolled += n; q.unpolled >= pollEvery {
		q.unpolled = 0
		e.cq.Poll()
	}
}

// departure says when an eager send leaves, if there is room.
type departure uint8

const (
	withTurn departure = iota // with whatever else is posted before the turn is given up
	atOnce                    // nothing else will be
	corked                    // it waits for others to share its system call
)

// start takes in a send.
func (e *Endpoint) start(op *sendOp, when departure) {
	q := &e.queues[op.space]
	if op.call != nil {
		op.tag = e.calls.Start(&op.call.Call)
	}
	if op.cause == nil && q.refusal != nil {
		if op.cause = q.refusal; errors.Is(op.cause, hwio.ErrRetry) {
			e.refusing.Store(true) // no sooner, since a drained endpoint still serves a program that only calls
		}
	}
	if op.source.Closed() || op.call != nil && op.call.Target.Closed() {
		op.cause = e.wrap(memh.ErrRegionClosed)
		if first := e.routes.Lanes[0]; first != nil {
			first.Forgo() // the region's Close may have begun since trySend
		}
	}
	if op.cause != nil {
		e.finishSend(op, op.cause)
		return
	}
	q.started++
	op.number, op.mark = q.started, e.remote.Mark()
	if q.waiting.Len() > 0 || e.remote.Barrier.Holds(op.mark) || !e.dispatch(q, op, when) {
		op.link.Item = op
		q.waiting.Push(&op.link)
	}
}

// pump dispatches queued sends, in order, until one must wait.
func (e *Endpoint) pump(q *sendQueue) {
	for q.waiting.Len() > 0 && e.closeState.ended == nil {
		op := q.waiting.Front().Item
		if e.remote.Barrier.Holds(op.mark) || !e.mayDispatch(q, op) {
			return
		}
		q.waiting.Pop()
		e.dispatch(q, op, withTurn)
	}
	e.postFinIfDue()
}

// isEager reports whether op goes whole, if it has the credit.
func (e *Endpoint) isEager(op *sendOp) bool {
	n := op.eagerLen()
	if n <= e.routes.AlwaysEager && !op.sync && op.source.Kind == hwio.Host || op.frame.Kind != 0 {
		return true
	}
	return n <= e.routes.Table(route.SortOf(&op.source, op.sync)).EagerLimit()
}

// eagerLen is the size of op's payload, were it to go whole.
func (op *sendOp) eagerLen() int { return len(op.meta) + op.source.Len() }

// mayDispatch reports whether op can go now. If not, it sees that something will
// pump the queue again.
func (e *Endpoint) mayDispatch(q *sendQueue, op *sendOp) bool {
	if e.mustAsk(op) {
		return false
	}
	if e.isEager(op) {
		credit := q.creditFor(op.eagerLen())
		if q.affords(credit) {
			return true
		}
		if op.number > q.wanted {
			e.askForCredit(q, credit)
			return false
		}
	}
	fits := q.announced < q.limit
	if !fits && !q.stalled {
		e.counters.announceStalls++
		if q.limit == wire.MaxAnnounced {
			e.log.Warn("sends stalled: the peer has matched none of the messages announced to it", "limit", q.limit)
		}
	}
	q.stalled = !fits
	return fits
}

// dispatch gives op to the lane, whole or as an announcement, if it may go.
func (e *Endpoint) dispatch(q *sendQueue, op *sendOp, when departure) bool {
	if credit := q.creditFor(op.eagerLen()); q.affords(credit) && e.isEager(op) && !e.mustAsk(op) {
		e.sendEager(q, op, credit, when)
		return true
	}
	if !e.mayDispatch(q, op) {
		return false
	}
	q.announced += wire.Weight(len(op.meta))
	op.rendezvous = e.rendezvous.Announce(op, wire.RTS{Space: q.space, Tag: op.tag, Framed: op.framed, Meta: op.meta}, &op.source, op.sync)
	return true
}

func (e *Endpoint) sendEager(q *sendQueue, op *sendOp, credit int, when departure) {
	p := &op.packet
	p.Header = hwio.Header{Kind: wire.KindEager, Code: uint16(q.space), A: op.tag, Aux: uint32(len(op.meta))}
	p.Payload, p.Sender = op.source.Bytes, op
	if op.frame.Kind != 0 {
		p.Header = op.frame
	}
	if op.framed {
		p.Header.Flags = wire.FlagFramed
	}
	if len(op.meta) > 0 || op.source.Gathered() {
		op.joined = scratch.Get(op.eagerLen())
		p.Payload = op.joined.Bytes
		n := copy(p.Payload, op.meta)
		_ = op.source.CopyOut(p.Payload[n:], 0) // eager memory is host memory, and cannot fail
	}
	op.credit = credit
	q.spent += uint64(credit)
	switch lane := e.routes.Lanes[0]; {
	case when == corked:
		lane.Cork(p)
	case when == atOnce && lane.TryPost(p.Header, p.Payload):
		op.Returned(true)
	default:
		lane.Post(p)
	}
}

// refuseSends fails the sends that have not been dispatched, and all later ones.
func (e *Endpoint) refuseSends(q *sendQueue, err error) {
	if q.refusal == nil {
		q.refusal = err
	}
	for q.waiting.Len() > 0 {
		e.finishSend(q.waiting.Pop(), err)
	}
}
