package rndv

import (
	"errors"
	"fmt"
	"sync"

	"github.com/tagwire/tagwire/endpoint/internal/budget"
	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// Recv is the receiver's side of a rendezvous:
//
//	announced -> matched -> get (see get.go) -> ATS
//	                    \-> parts (see parts.go), also for what a failed get left
//
// At any point it may be withdrawn, which puts its receive back in the queue. Its
// receive may also leave it: see reclaim.go.
type Recv struct {
	match.Announcement

	// A peer may announce 65,536 messages, so the small fields are kept together.
	mapped          bool // the ticket is for a segment
	scheme          proto.Scheme
	abandonedBuffer bool // one that it asked for may yet arrive
	// The receive's buffer is in use until the copy lane has finished; see copy.go.
	releasing bool // the receive leaves then
	ending    bool // the message ends then
	copies    int32

	engine *Engine
	ticket []byte
	keys   wire.Keys
	device *hwio.IPCRef // where the payload is, if the ticket is for an empty loan

	get         lane.TransferHandle // while the lanes have it
	rdma        *rdmaGet            // if get is by RDMA
	parts       parts
	target      *lane.Source        // where the payload goes: the receive's buffer, or buffer
	buffer      *match.Unexpected   // see buffer.go
	reservation *budget.Reservation // for buffer
	attempt     int                 // at getting buffer
	pace        pace
	call        Call           // that this is the reply to, in place of a matcher's receive
	refusal     *match.Refused // that waits for the get to end
	result      error          // once it is ending; before that, why its get was aborted
}

// spareRecvs has those that succeeded.
var spareRecvs = sync.Pool{New: func() any { return new(Recv) }}

// Call is a call whose reply was announced.
type Call interface {
	// Received runs once. Whole has a reply that went to a buffer of the library's.
	Received(whole *match.Unexpected, err error)
}

func (e *Engine) onRTS(h hwio.Header, payload []byte) error {
	rts, err := wire.ParseRTS(h, payload)
	if err != nil {
		return err
	}
	if rts.Transfer <= e.lastRecv {
		return wire.Violation("transfer %d announced after %d", rts.Transfer, e.lastRecv)
	}
	peer, r := &e.Peers[rts.Space], spareRecvs.Get().(*Recv)
	r.engine, r.ticket, r.mapped, r.keys, r.device = e, rts.Ticket, rts.Mapped, rts.Keys, rts.Device
	if err := peer.Announce(&r.Announcement, &rts); err != nil {
		return err
	}
	if e.recvs == nil {
		e.recvs = make(map[uint64]*Recv)
	}
	e.lastRecv, e.recvs[r.ID] = r.ID, r
	if rts.Space == wire.Replies {
		return e.Host.OnLargeReply(r)
	}
	if !r.Offer() {
		r.Refuse(wire.Dropped, "")
	}
	peer.ReviewLimit()
	return nil
}

// lookup returns the message with that id, or nil if its outcome is known.
func (e *Engine) lookup(id uint64) *Recv {
	if r := e.recvs[id]; r != nil && !r.ending {
		return r
	}
	return nil
}

// OnMatched starts to move a payload.
func (e *Engine) OnMatched(m match.Matched) {
	if r := e.lookup(m.Announcement.ID); r != nil {
		r.start(m.Target())
	}
}

// OnRefused ends a message that no receive is to have.
func (e *Engine) OnRefused(m match.Refused) {
	if r := e.lookup(m.ID); r != nil {
		r.Refuse(m.Status, m.Reason)
	}
}

// ReceiveFor starts to move a reply to target, which it borrows until c hears of the end.
// If target is nil, the reply gets a buffer of the library's.
func (r *Recv) ReceiveFor(c Call, target *lane.Source) {
	r.call = c
	r.start(target)
}

func (r *Recv) start(target *lane.Source) {
	switch {
	case r.engine.ended != nil:
	case target == nil:
		r.unwatch()
		r.requestBuffer()
	default:
		r.target = target
		r.move()
	}
}

// move moves the payload to its target.
func (r *Recv) move() {
	r.watch()
	r.Unannounce()
	switch {
	case r.Size > r.target.Len():
		r.askForNothing()
	case r.forced() == proto.Auto && r.startGet():
	default:
		r.askForParts()
	}
}

// forced returns the scheme that this worker's options demand in place of a get,
// or proto.Auto.
func (r *Recv) forced() proto.Scheme {
	return proto.ForcedPut(r.engine.Config.Scheme, r.engine.Config.Threshold, r.Size)
}

// answer sends the ATS.
func (r *Recv) answer(status wire.Status, reason string) {
	r.engine.trace("ATS", r.ID, r.Size)
	r.engine.postOutcome(wire.KindATS, wire.Outcome{Transfer: r.ID, Status: status, Reason: reason})
}

// Refuse ends the message unreceived, unless its outcome is known. Its sender hears
// that status.
func (r *Recv) Refuse(status wire.Status, reason string) {
	switch e := r.engine; {
	case r.ending:
	case r.get != nil:
		r.refusal = &match.Refused{Status: status, Reason: reason}
		r.interrupt(e.Host.Wrap(hwio.ErrClosed))
	default:
		if status != wire.Dropped || !e.Host.Aborting() { // the sender would take it for a clean close
			r.answer(status, reason)
		}
		r.end(e.Host.Wrap(hwio.ErrClosed))
	}
}

func (e *Engine) onWithdraw(h hwio.Header, payload []byte) error {
	outcome, err := wire.ParseOutcome(h, payload)
	r := e.lookup(outcome.Transfer)
	switch {
	case err != nil:
	case r == nil:
		return checkEnded(outcome.Transfer, e.lastRecv)
	case outcome.Status == wire.Unwritten:
		return r.onUnwritten(outcome)
	case outcome.Status == wire.Withdrawn:
		r.interrupt(hwio.ErrWithdrawn)
	default:
		r.interrupt(e.senderFailedError(outcome))
	}
	return err
}

func (e *Engine) senderFailedError(outcome wire.Outcome) error {
	return e.Host.Wrap(fmt.Errorf("transfer failed at the sender: %q", outcome.Reason))
}

func (r *Recv) truncatedError() error {
	return r.engine.Host.Wrap(match.TruncatedError(r.Size, r.target.Len()))
}

// interrupt ends the message with err, once no lane has its buffer. A get that
// commits first succeeds all the same.
func (r *Recv) interrupt(err error) {
	if r.get != nil {
		r.result = err
		r.get.Abort()
		return
	}
	if r.keys != nil && errors.Is(err, hwio.ErrWithdrawn) {
		r.answer(wire.Withdrawn, "") // the sender waits to hear that nothing is reading
	}
	r.end(err)
}

// fail ends the message, at both ends, because a copy failed here.
func (r *Recv) fail(err error) {
	r.answer(wire.Failed, err.Error())
	r.end(r.engine.failedError(err))
}

// end fixes the message's outcome, unless that has been done.
func (r *Recv) end(result error) {
	if r.ending {
		return
	}
	r.ending, r.result = true, result
	r.closeParts()
	r.Unannounce()
	if r.unwatch(); r.copies == 0 {
		r.finish()
	}
}

// finish ends the message and its receive, if it has one. After a success, r is gone.
func (r *Recv) finish() {
	e := r.engine
	delete(e.recvs, r.ID)
	if r.result == nil {
		e.Received[r.scheme].Add(r.Size)
	}
	claimed := false
	if whole := r.takeBuffer(); r.call != nil {
		r.call.Received(whole, r.result)
		r.call = nil
	} else {
		claimed = r.Conclude(whole, r.result)
	}
	if r.result == nil && !claimed && !r.abandonedBuffer {
		*r = Recv{parts: parts{open: r.parts.open}}
		spareRecvs.Put(r)
	}
}
