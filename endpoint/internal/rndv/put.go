package rndv

import (
	"cmp"
	"errors"
	"slices"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// maxActiveParts bounds a send's puts in the lanes' hands. It exceeds
// wire.MaxParts because the peer can hear of a put's end before this actor does.
const maxActiveParts = wire.MaxParts * (wire.MaxLanes + 1)

// activePut is a part in the lanes' hands.
type activePut struct {
	lane.TransferHandle
	part  uint32
	keyed bool // its RTR had keys
	void  bool // the receiver has started again since, or dropped its early data
}

func (e *Engine) onRTR(h hwio.Header, payload []byte) error {
	rtr, err := wire.ParseRTR(h, payload)
	s := e.sends[rtr.Transfer]
	if err != nil || s == nil || s.ending || e.ended != nil {
		return cmp.Or(err, checkEnded(rtr.Transfer, e.lastSend))
	}
	size := s.source.Len()
	if s.windows != nil && rtr.Offset < size {
		s.asked = rtr.Offset // the peer has read that much
	}
	if s.allAsked || rtr.Offset != s.asked || rtr.Len > size-s.asked || len(s.active) == maxActiveParts {
		return wire.Violation("RTR for %d bytes at %d, with %d of %d asked for", rtr.Len, rtr.Offset, s.asked, size)
	}
	if s.loan != nil {
		e.Routes.Revise() // the peer may have been refused its read
	}
	s.closeOffer()
	if s.cancelled != nil { // the round trip of Cancel is over: the peer is not reading
		s.end(s.cancelled, wire.Done)
		return nil
	}
	s.asked += rtr.Len
	s.allAsked, s.confirm = s.asked == size || rtr.Len == 0, rtr.Confirm
	if !s.resumeEarly(&rtr) {
		s.startPut(&rtr, 0)
	}
	s.unannounce()
	return nil
}

// startPut puts a part, or only that many early bytes of it for now.
func (s *Send) startPut(rtr *wire.RTR, early int) {
	e := s.engine
	e.shares = proto.PlanPut(e.shares[:0], rtr.Offset, rtr.Len, e.Routes.Caps)
	t := lane.Transfer{
		ID: lane.PartID{Transfer: s.id, Part: rtr.Part}, Scheme: s.put,
		Source: s.source, Offset: rtr.Offset, Keys: rtr.Keys, Lanes: e.Routes.Carriers(), Copier: e.Copier, Owner: s,
		Shares: e.shares, Step: e.rdmaStep(), Early: early,
	}
	oneSided := e.Routes.RDMA != nil && len(rtr.Keys) == len(t.Lanes) && t.Scheme != proto.Fragments
	if t.Scheme == proto.Put && oneSided && s.register() {
		t.Registrations = s.registrations
	}
	if t.Scheme == proto.Put && t.Registrations == nil && (!s.source.OnHost() || s.unregistered) {
		t.Scheme = proto.Pipeline
	}
	if rtr.Len == 0 && t.Scheme != proto.Fragments {
		t.Scheme = proto.Put // there is nothing to stage
	}
	if t.Scheme == proto.Put || t.Scheme == proto.Staged {
		oneSided = oneSided && (t.Scheme == proto.Staged || t.Registrations != nil)
		t.Fenced = proto.Fenced(t.Shares, e.Routes.Caps, oneSided, e.Config.ForceFlush)
	}
	s.scheme, s.active = t.Scheme, append(s.active, activePut{TransferHandle: lane.StartPut(t), part: rtr.Part, keyed: rtr.Keys != nil})
}

// register pins the payload for RDMA writes, once, and reports whether it is.
func (s *Send) register() bool {
	routes := s.engine.Routes
	if s.registrations == nil && !s.unregistered && !s.source.Gathered() && routes.CanRegister(s.source.Memory) {
		s.registrations = routes.Register(&s.source.BufferRef)
		s.unregistered = s.registrations == nil
	}
	return s.registrations != nil
}

// Transferred implements lane.Owner.
func (s *Send) Transferred(t lane.TransferHandle, err error) {
	e := s.engine
	i := slices.IndexFunc(s.active, func(a activePut) bool { return a.TransferHandle == t })
	put := s.active[i]
	s.active = slices.Delete(s.active, i, i+1)
	if lane.Recycle(t); put.void {
		s.finishIfDone()
		return
	}
	s.incomplete = s.incomplete || err != nil
	if e.ended != nil && err != nil && !s.final {
		s.result = e.ended // not a cancellation, since a device may have delivered the ATP
	}
	switch {
	case err == nil || s.ending:
		s.finishIfDone()
	case errors.Is(err, lane.ErrLaneClosed):
		s.end(e.ended, wire.Done)
	case put.keyed && e.ended == nil: // only the receiver knows whether it revoked them
		s.unwritten = cmp.Or(s.unwritten, e.failedError(err))
		e.postOutcome(wire.KindWithdraw, wire.Outcome{Transfer: s.id, Part: put.part, Status: wire.Unwritten, Reason: errors.Unwrap(s.unwritten).Error()})
	default:
		s.end(e.failedError(err), wire.Failed)
	}
}

// rewind has the send wait for an RTR from the start.
func (s *Send) rewind() {
	if s.ending {
		return
	}
	s.asked, s.allAsked, s.confirm, s.incomplete, s.unwritten = 0, false, false, false, nil
	s.dropPuts()
}

// dropPuts aborts the puts that are under way, and makes their results void.
func (s *Send) dropPuts() {
	for i := range s.active {
		s.active[i].void = true
		s.active[i].Abort()
	}
}
