package rndv

import (
	"errors"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// minBorrowedPiece is the least mean size, in bytes, of the buffers that a loan is
// scattered into. Each may cost a system call, so smaller ones are filled from frames.
const minBorrowedPiece = 8 << 10

// rdmaGet is a get that the lanes' devices carry out.
type rdmaGet struct {
	registrations []hwio.Registration // of the target
	end           int                 // of the step in hand, in the message
	cancelled     bool                // its receive was, and leaves unless the get commits
}

// startGet has the lanes read the payload, if the sender offered it in a way
// that suits the buffer.
func (r *Recv) startGet() bool {
	e, target := r.engine, r.target
	if r.Size == 0 || r.ticket == nil && r.keys == nil {
		return false
	}
	switch {
	case r.device != nil:
		return r.startDeviceGet()
	case target.Gathered() && !r.mapped && target.Len() < minBorrowedPiece*target.Pieces():
		return false
	case r.ticket != nil && e.Routes.Lends() && target.OnHost():
		loan, err := e.Routes.Borrow(r.ticket, r.Size)
		if err != nil {
			e.Log.Debug("cannot borrow a payload; asking for it", "error", err)
			return false
		}
		t := r.transfer(e.Host.Readers(proto.Readers(r.Size, r.mapped, e.Routes.Caps)))
		r.get = lane.StartBorrow(t, loan, r.Size)
	case len(r.keys) == len(e.Routes.Carriers()) && e.Routes.CanRegister(target.Memory):
		hold := target.BufferRef // a view, not to be released
		hold.Bytes = hold.Bytes[:r.Size]
		registrations := e.Routes.Register(&hold)
		if registrations == nil {
			return false
		}
		r.rdma = &rdmaGet{registrations: registrations}
		r.readOn()
	default:
		return false
	}
	r.scheme = proto.Get
	return true
}

func (r *Recv) transfer(lanes []*lane.Lane) lane.Transfer {
	return lane.Transfer{ID: lane.PartID{Transfer: r.ID}, Scheme: proto.Get, Source: r.target, Lanes: lanes, Owner: r, Copier: r.engine.Copier}
}

// readOn has the lanes read the rest of the payload by RDMA, or a step of it each.
func (r *Recv) readOn() {
	e, from := r.engine, r.rdma.end
	t := r.transfer(e.Routes.Carriers())
	n := r.Size - from
	if step := e.rdmaStep(); step > 0 {
		n = min(n, step*len(t.Lanes))
	}
	t.Keys, t.Registrations, t.Shares = r.keys, r.rdma.registrations, proto.PlanPut(nil, from, n, e.Routes.Caps)
	r.parts.asked = from // should this step fail
	r.get, r.rdma.end = lane.StartGet(t), from+n
	e.WatchStall()
}

// Transferred implements lane.Owner, for a get.
func (r *Recv) Transferred(t lane.TransferHandle, err error) {
	e := r.engine
	lane.Recycle(t)
	e.stall.sealed++
	cancelled := r.rdma != nil && r.rdma.cancelled
	if err == nil && r.rdma != nil && r.rdma.end < r.Size {
		if r.result == nil && e.ended == nil && !cancelled {
			r.readOn()
			return
		}
		err = lane.ErrAborted
	}
	if r.rdma != nil {
		e.Routes.Deregister(r.rdma.registrations)
	}
	r.get, r.rdma = nil, nil
	switch {
	case err == nil:
		r.answer(wire.Done, "")
		r.end(nil)
	case r.refusal != nil:
		r.Refuse(r.refusal.Status, r.refusal.Reason)
	case r.result != nil:
		r.interrupt(r.result)
	case errors.Is(err, hwio.ErrWithdrawn):
		r.end(hwio.ErrWithdrawn)
	case e.ended != nil:
		r.end(e.ended)
	case cancelled:
		r.leaveGet()
	default:
		e.Log.Debug("cannot read a payload; asking for it", "error", err)
		r.askForParts()
	}
}
