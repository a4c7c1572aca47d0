package endpoint

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto"
)

// inbound is the receiver's side of a rendezvous:
//
//	announced -> matched -> get -> ATS
//	                    \-> parts (see parts.go), also if the get fails
//
// At any point it may be withdrawn, which puts its receive back in the queue.
type inbound struct {
	// These never change.
	ep     *Endpoint
	id     uint64
	size   int
	ticket []byte
	mapped bool // the ticket is for a segment
	keys   proto.Keys

	// The matcher's lock guards these.
	arrival arrival
	recv    *recvOp // set by a match, and the endpoint's from then on
	gone    error   // why it can no longer be received, once it cannot

	// The endpoint's turn owns the rest.
	weight        int // in origin.announced, until it begins
	scheme        proto.Scheme
	get           *lane.Transfer // while the lanes have it
	registrations []hwio.Registration
	parts         parts
	body          *arrival // an intake's buffer; see allocate
	call          *call    // that this is the reply to, in place of a matcher's receive
	interruption  error    // why the get was aborted
}

// The messages by which a matcher hands an announcement back to its endpoint.
type (
	matched struct{ inbound *inbound }
	refusal struct {
		inbound *inbound
		status  proto.Status
		reason  string
	}
)

func (e *Endpoint) onRTS(h hwio.Header, payload []byte) error {
	rts, err := proto.ParseRTS(h, payload)
	if err != nil {
		return err
	}
	o := &e.origins[rts.Space]
	in := &inbound{ep: e, id: rts.Transfer, size: rts.Size, weight: proto.Weight(len(rts.Meta))}
	in.ticket, in.mapped, in.keys = rts.Ticket, rts.Mapped, rts.Keys
	a := &in.arrival
	a.buf, a.meta, a.framed, a.inbound = bytes.Clone(rts.Meta), len(rts.Meta), rts.Framed, in
	a.address(o, rts.Tag)
	switch {
	case rts.Transfer <= e.life.lastAnnounced:
		return proto.Violation("transfer %d announced after %d", rts.Transfer, e.life.lastAnnounced)
	case o.announced+in.weight > proto.MaxAnnounced:
		return proto.Violation("more than %d messages announced", proto.MaxAnnounced)
	}
	if err := e.checkArrival(a); err != nil {
		return err
	}
	e.life.lastAnnounced = in.id
	e.inbound[in.id] = in
	o.announced += in.weight
	if rts.Space == proto.Replies {
		return e.onLargeReply(in)
	}
	if !o.announce(a) {
		e.refuse(in, proto.Dropped, "")
	}
	return nil
}

func (in *inbound) unannounce() {
	in.arrival.origin.announced -= in.weight
	in.weight = 0
}

// beginReceiving moves the payload of a message that has been matched.
func (e *Endpoint) beginReceiving(in *inbound) {
	if e.inbound[in.id] != in || e.life.ended != nil {
		return
	}
	op := in.recv
	if op.lacksBuffer() && !in.allocate(op) {
		return
	}
	in.unannounce()
	switch {
	case in.size > len(op.target.Bytes):
		in.askForNothing()
	case in.forced() == proto.Auto && in.startGet():
	default:
		in.askForParts()
	}
}

// forced returns the scheme that this worker's options demand in place of a get,
// or proto.Auto.
func (in *inbound) forced() proto.Scheme {
	return proto.ForcedPut(in.ep.cfg.Scheme, in.ep.cfg.Threshold, in.size)
}

// startGet has the lanes read the payload, if the sender offered it in a way
// that suits the buffer.
func (in *inbound) startGet() bool {
	e, target := in.ep, &in.recv.target
	if in.size == 0 || in.ticket == nil && in.keys == nil {
		return false
	}
	// It is made only now, being larger than all the rest of an announcement.
	t := &lane.Transfer{ID: lane.PartID{Transfer: in.id}, Scheme: proto.Get, Source: target, Owner: in}
	switch lender := e.protocols.lender; {
	case in.ticket != nil && lender != nil && target.Kind == hwio.Host:
		loan, err := lender.Borrow(in.ticket, in.size)
		if err != nil {
			e.log.Debug("cannot borrow a payload; asking for it", "error", err)
			return false
		}
		t.Lanes = e.readers(proto.Readers(in.size, in.mapped, e.protocols.lanes))
		in.get, in.scheme = t, proto.Get
		t.Borrow(loan, target.Bytes[:in.size])
	case len(in.keys) == len(e.carriers()) && e.canRegister(target.Memory):
		hold := target.Hold // a view, not to be released
		hold.Bytes = hold.Bytes[:in.size]
		if in.registrations = e.register(&hold); in.registrations == nil {
			return false
		}
		t.Lanes, t.Keys, t.Registrations = e.carriers(), in.keys, in.registrations
		t.Shares = proto.PlanPut(nil, 0, in.size, e.protocols.lanes)
		in.get, in.scheme = t, proto.Get
		t.Get()
	default:
		return false
	}
	return true
}

// Transferred implements lane.Owner, for a get.
func (in *inbound) Transferred(_ *lane.Transfer, err error) {
	e := in.ep
	e.deregister(in.registrations)
	in.get, in.registrations = nil, nil
	switch {
	case err == nil:
		in.answer(proto.Done, "")
		in.conclude(nil)
	case in.interruption != nil:
		in.interrupt(in.interruption)
	case errors.Is(err, hwio.ErrWithdrawn):
		in.conclude(hwio.ErrWithdrawn)
	case e.life.ended != nil:
		in.conclude(e.life.ended)
	default:
		e.log.Debug("cannot read a payload; asking for it", "error", err)
		in.askForParts()
	}
}

// answer sends the ATS.
func (in *inbound) answer(status proto.Status, reason string) {
	in.ep.trace("ATS", in.id, in.size)
	in.ep.postFrame(proto.Outcome{Transfer: in.id, Status: status, Reason: reason}.Frame(proto.KindATS))
}

// refuse ends a message that no receive is to have.
func (e *Endpoint) refuse(in *inbound, status proto.Status, reason string) {
	if e.inbound[in.id] == in {
		in.answer(status, reason)
		in.conclude(e.wrap(hwio.ErrClosed))
	}
}

func (e *Endpoint) onWithdraw(h hwio.Header, payload []byte) error {
	outcome, err := proto.ParseOutcome(h, payload)
	in := e.inbound[outcome.Transfer]
	switch {
	case err != nil:
	case in == nil:
		return checkEnded(outcome.Transfer, e.life.lastAnnounced)
	case outcome.Status == proto.Withdrawn:
		in.interrupt(hwio.ErrWithdrawn)
	default:
		in.interrupt(e.wrap(fmt.Errorf("transfer failed at the sender: %q", outcome.Reason)))
	}
	return err
}

// interrupt ends the message with err, once no lane has its buffer. A get that
// commits first succeeds all the same.
func (in *inbound) interrupt(err error) {
	if in.get != nil {
		in.interruption = err
		in.get.Abort()
		return
	}
	if in.keys != nil && errors.Is(err, hwio.ErrWithdrawn) {
		in.answer(proto.Withdrawn, "") // the sender waits to hear that nothing is reading
	}
	in.conclude(err)
}

// conclude ends the message and its receive, if it has one.
func (in *inbound) conclude(err error) {
	e := in.ep
	in.closeParts()
	in.unannounce()
	delete(e.inbound, in.id)
	if err == nil {
		e.counters.received[in.scheme].add(in.size)
	}
	if in.call != nil {
		in.call.received(err)
		return
	}
	in.arrival.origin.conclude(in, err)
}
