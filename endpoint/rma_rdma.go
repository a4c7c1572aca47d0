package endpoint

import (
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto"
)

const (
	// minOnDevice is the smallest transfer that is worth a registration, and for a
	// put the flush that follows it.
	minOnDevice = 64 << 10
	// deviceBytes bounds one RDMA piece, and maxOnDevice an endpoint's pieces. So
	// they bound the memory that is pinned for them, and how long a cancellation takes.
	deviceBytes = 1 << 20
	maxOnDevice = 4
)

// devicePiece is a piece that the lanes read or write with RDMA.
type devicePiece struct {
	run
	local    lane.Source
	transfer lane.Transfer
}

// suitsDevice reports whether r should go by RDMA, if there is a lease for it.
func (in *initiator) suitsDevice(r *run) bool {
	return in.ep.protocols.rdma != nil && len(r.data) >= minOnDevice && in.ep.canRegister(r.op.holds.View(r.data).Memory)
}

// startOnDevice starts the next piece of r, unless it must wait.
func (in *initiator) startOnDevice(r *run, l *lease) bool {
	e := in.ep
	if in.onDevice == maxOnDevice {
		return false
	}
	n := min(len(r.data), deviceBytes)
	p := new(devicePiece)
	p.local.Hold = r.op.holds.View(r.data[:n])
	t := &p.transfer
	if t.Registrations = e.register(&p.local.Hold); t.Registrations == nil {
		r.byRequests = true
		return in.request(r)
	}
	p.run = r.cut(n)
	p.op.lent++
	in.onDevice++
	t.Source, t.Keys, t.Lanes, t.Owner = &p.local, l.windows, e.carriers(), p
	t.Shares, t.Window, t.Unannounced = proto.PlanPut(nil, 0, n, e.protocols.lanes), p.offset, true
	if p.op.verb == proto.VerbGet {
		t.Scheme = proto.Get
		t.Get()
	} else {
		t.Scheme = proto.Put
		t.Put()
	}
	return true
}

// Transferred implements lane.Owner. A device's error says little, and may be the
// fault of another piece. So the piece is tried again by requests, which fail only
// if it is the key that is bad.
func (p *devicePiece) Transferred(t *lane.Transfer, err error) {
	op := p.op
	e := op.ep
	in := &e.initiator
	e.deregister(t.Registrations)
	in.onDevice--
	switch {
	case err == nil:
	case op.cause != nil:
		op.cutShort = true
	default:
		e.log.Debug("cannot reach a peer's memory by RDMA; using requests", "error", err)
		p.byRequests = true
		track := in.trackFor(op)
		track.again = append(track.again, p.run)
		op.issuing++
	}
	in.giveBack(op)
	in.schedule()
}
