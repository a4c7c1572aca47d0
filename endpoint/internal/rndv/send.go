package rndv

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tagwire/tagwire/endpoint/internal/route"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// Send is the sender's side of a rendezvous:
//
//	RTS -> the peer gets the payload -> ATS
//	   \-> RTR, for each part -> the lanes put it -> (ATS, if the peer asked to confirm)
//
// It commits when the peer claims its loan, when the peer says that its RDMA
// read is over, or when the last ATP leaves. Until then it can be withdrawn.
type Send struct {
	engine *Engine
	owner  SendOwner
	source *lane.Source
	space  wire.Space
	id     uint64
	scheme proto.Scheme // Get until an RTR comes
	put    proto.Scheme // how to answer an RTR
	plain  bool         // see isPlainPut
	weight int          // under the peer's limit, until the peer has matched

	rts      lane.Packet
	rtsBytes [8 + hwio.MaxTicket]byte
	loan     hwio.Loan
	windows  []hwio.Window

	asked         int  // bytes, up to the end of the latest RTR
	allAsked      bool // no RTR is to come
	confirm       bool
	active        []activePut
	registrations []hwio.Registration
	unregistered  bool // registration was tried, and refused

	cancelled  error       // the cause, once it has been
	incomplete bool        // a put ended early, so the message cannot arrive
	stopGrace  func() bool // nil unless a withdrawal awaits its answer
	unwritten  error       // of a put with keys, until the receiver has answered
	ending     bool        // it ends as soon as the lanes let go
	result     error       // with this, unless it commits and the result is not final
	final      bool
	withdrawn  wire.Status // what to tell the peer, if not Done
}

// isPlainPut reports whether source goes by that scheme in large frames, on one lane, with no
// device or journal. Such a put may start early.
func (e *Engine) isPlainPut(source *lane.Source, scheme proto.Scheme) bool {
	return scheme == proto.Put && worthEarly(source.Len()) && source.OnHost() && e.Config.Scheme == proto.Auto &&
		len(e.Routes.Carriers()) == 1 && e.Routes.Caps[0].MaxPayload >= minEarlyFrame && e.Routes.RDMA == nil && e.FailoverWindow == 0
}

// spareSends has those that succeeded.
var spareSends = sync.Pool{New: func() any { return new(Send) }}

// SendOwner is the operation that a [Send] is for.
type SendOwner interface {
	// Finished runs once, when nothing uses the payload any longer. The owner must forget
	// the Send, which may be used again.
	Finished(err error)
}

// Announce starts the rendezvous of a message, of which rts has the space, tag and meta.
// It borrows source until owner hears of the end.
func (e *Engine) Announce(owner SendOwner, rts wire.RTS, source *lane.Source, synchronous bool) *Send {
	e.lastSend++
	rts.Transfer, rts.Size = e.lastSend, source.Len()
	row := e.Routes.Table(route.SortOf(source, synchronous)).Lookup(rts.Size)
	s := spareSends.Get().(*Send)
	*s = Send{
		engine: e, owner: owner, source: source, space: rts.Space, id: rts.Transfer,
		scheme: proto.Get, put: row.Fallback, plain: e.isPlainPut(source, row.Scheme), weight: wire.Weight(len(rts.Meta)),
		active: s.active,
	}
	if row.Scheme == proto.Get && rts.Size > 0 {
		s.offer(&rts)
	}
	if e.sends == nil {
		e.sends = make(map[uint64]*Send)
	}
	e.sends[s.id] = s
	s.rts.Frame = rts.Frame(s.rtsBytes[:0])
	e.trace("RTS", s.id, rts.Size)
	e.Host.Post(&s.rts)
	if e.sends[s.id-1] == nil {
		e.putEarly(s)
	}
	return s
}

// Matched reports whether the peer has asked for the payload.
func (s *Send) Matched() bool { return s.weight == 0 }

// offer lets the peer read the payload, in the way that selection priced: a transport may
// have several. If it cannot, the peer will send an RTR.
func (s *Send) offer(rts *wire.RTS) {
	routes, memory := s.engine.Routes, &s.source.Memory
	caps := &routes.Caps[0]
	switch mapped := memory.Segment != nil && caps.LendMapped; {
	case (mapped || caps.Lend) && s.source.OnHost() && memory.Flags.Has(hwio.Registrable):
		s.offerLoan(rts, mapped)
	case caps.LendMapped && memory.Flags.Has(hwio.Shareable):
		s.offerDevice(rts)
	default:
		s.windows, rts.Keys = routes.Expose(&s.source.BufferRef, hwio.ReadOnly)
	}
}

func (s *Send) offerLoan(rts *wire.RTS, mapped bool) {
	routes := s.engine.Routes
	var err error
	if s.loan, rts.Ticket, err = routes.Lend(s.source.Memory); err == nil {
		rts.Mapped = mapped
	} else {
		s.engine.Log.Debug("cannot lend a payload; putting it", "error", err)
		routes.Revise()
	}
}

// closeOffer takes the peer's access away, and reports whether it had committed.
func (s *Send) closeOffer() (committed bool) {
	e := s.engine
	if s.loan != nil {
		var err error
		if committed, err = e.Routes.Recall(s.loan); err != nil && !s.final {
			s.result, s.final = e.Host.Wrap(err), true
		}
	}
	e.Routes.Revoke(s.windows)
	s.loan, s.windows = nil, nil
	return committed
}

func (s *Send) unannounce() {
	weight := s.weight
	s.weight = 0
	s.engine.Host.Unannounced(s.space, weight)
}

func (e *Engine) onATS(h hwio.Header, payload []byte) error {
	outcome, err := wire.ParseOutcome(h, payload)
	s := e.sends[outcome.Transfer]
	if err != nil || s == nil {
		return cmp.Or(err, checkEnded(outcome.Transfer, e.lastSend))
	}
	switch outcome.Status {
	case wire.Done:
		e.stall.sealed++
		s.endFinally(nil)
	case wire.Withdrawn:
		if s.cancelled == nil {
			return wire.Violation("the peer agrees to a withdrawal that was never made")
		}
		s.endFinally(s.cancelled)
	case wire.Failed:
		s.endFinally(cmp.Or(s.unwritten, e.Host.Wrap(fmt.Errorf("transfer failed at the receiver: %q", outcome.Reason))))
	case wire.Rewind:
		s.rewind()
	case wire.Unwritten:
		return wire.Violation("a receiver says that it could not write")
	case wire.Dropped, wire.Declined, wire.TooLarge:
		s.endFinally(e.Host.RefusalError(s.space, outcome))
	}
	return nil
}

// Cancel withdraws the message, and fails it with cause, unless it has committed. It is
// called at most once.
func (s *Send) Cancel(cause error) {
	e := s.engine
	s.cancelled = cause
	if s.windows != nil && !s.ending {
		// Only the peer knows whether its RDMA read has finished.
		e.postOutcome(wire.KindWithdraw, wire.Outcome{Transfer: s.id, Status: wire.Withdrawn})
		s.stopGrace = e.Ref.After(withdrawalGrace, withdrawalOverdue{s})
		return
	}
	if len(s.active) > 0 && e.Routes.RDMA != nil {
		e.WatchStall() // a device lets go only when the peer's has answered
	}
	s.end(cause, wire.Withdrawn)
}

// withdrawalGrace is how long a cancelled send waits to hear whether the peer has read it.
const withdrawalGrace = 250 * time.Millisecond

type withdrawalOverdue struct{ send *Send }

// giveUpWaiting revokes the keys of a cancelled send whose peer has not answered.
func (s *Send) giveUpWaiting() {
	if e := s.engine; e.sends[s.id] == s && s.windows != nil && e.ended == nil {
		s.endFinally(fmt.Errorf("%w: %w", s.cancelled, hwio.ErrUncertain))
	}
}

// abandon ends the send because the endpoint has ended.
func (s *Send) abandon(err error) {
	if s.confirm && !s.ending {
		s.endFinally(err)
	} else {
		s.end(err, wire.Done)
	}
}

// endFinally ends the send with a result that stands even if it has committed.
func (s *Send) endFinally(result error) {
	s.ending, s.final = false, true
	s.end(result, wire.Done)
}

// end stops the send, and tells the peer that status unless it is Done.
func (s *Send) end(result error, status wire.Status) {
	if s.ending {
		return
	}
	s.ending, s.result, s.withdrawn = true, result, status
	for _, t := range s.active {
		t.Abort()
	}
	s.finishIfDone()
}

// finishIfDone finishes the send, if its outcome is known and no lane has its buffer.
func (s *Send) finishIfDone() {
	allPut := s.allAsked && !s.incomplete
	if len(s.active) > 0 || !s.ending && (!allPut || s.confirm) {
		return
	}
	e := s.engine
	if committed := s.closeOffer() || allPut; committed && !s.final {
		s.result, s.withdrawn = nil, wire.Done
	}
	if s.withdrawn != wire.Done && e.ended == nil {
		outcome := wire.Outcome{Transfer: s.id, Status: s.withdrawn}
		if s.withdrawn == wire.Failed {
			outcome.Reason = errors.Unwrap(s.result).Error()
		}
		e.Routes.Lanes[0].Revoke(&s.rts, &lane.Packet{Frame: outcome.Frame(wire.KindWithdraw)})
	}
	if s.result == nil {
		e.Sent[s.scheme].Add(s.source.Len())
	}
	if s.stopGrace != nil {
		s.stopGrace()
	}
	e.Routes.Deregister(s.registrations)
	delete(e.sends, s.id)
	s.passEarlyOn()
	s.owner.Finished(s.result)
	s.unannounce()
	if s.result == nil && s.cancelled == nil && !e.Host.MayHold(&s.rts) {
		*s = Send{active: s.active}
		spareSends.Put(s)
	}
}
