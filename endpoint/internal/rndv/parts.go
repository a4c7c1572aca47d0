package rndv

import (
	"slices"
	"sync"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// parts is the state of a message that the sender puts. Usually there is one part, which
// lands in the receive buffer. A buffer that needs staging gets a pipeline of them instead,
// each copied out when its ATPs add up.
type parts struct {
	open        []*part
	first, next uint32 // part numbers; those before first were rewound
	asked       int    // bytes, with those that a get had read
	nothing     bool   // the buffer is too small, so the one part is empty
	staged      bool   // copies may yet fail, so the sender awaits an ATS
}

type part struct {
	number      uint32
	offset, len int
	counted     int // by ATPs
	recvTarget  lane.RecvTarget
	bounce      *bounceBuffer // where it lands, or nil for the target itself
	windows     []hwio.Window
	keyed       bool // the sender was given windows, which may since have been revoked

	rtr      lane.Packet
	rtrBytes [16]byte
}

var spareParts = sync.Pool{New: func() any { return new(part) }}

// askForNothing consumes a message without its payload. The sender must still
// commit, or it could report as cancelled a message that was received.
func (r *Recv) askForNothing() {
	r.parts.nothing = true
	r.ask(0, nil)
}

// askForParts keeps the pipeline full. It never waits for the staging pool: with nothing
// to be had there, host memory takes the rest directly, and a device one small part.
func (r *Recv) askForParts() {
	e, ps, target := r.engine, &r.parts, r.target
	if ps.next == ps.first {
		forced := r.forced() == proto.Pipeline || r.forced() == proto.Staged
		direct := target.OnHost() || r.forced() != proto.Fragments && e.Routes.Pins(&target.BufferRef, r.Size)
		ps.staged = r.Size > 0 && (forced || !direct)
	}
	for ps.staged && ps.asked < r.Size {
		b := e.takeBounce()
		if b == nil {
			break
		}
		r.ask(min(r.Size-ps.asked, proto.FragmentSize), b)
	}
	switch n := r.Size - ps.asked; {
	case len(ps.open) > 0 || r.copies > 0:
	case ps.staged && !target.OnHost():
		n = min(n, spareBytes)
		r.ask(n, e.spareBuffer(n))
	case n > alwaysDivert && r.buffer == nil && r.call == nil:
		r.ask(n-lastPart, nil)
	default:
		r.ask(n, nil)
	}
}

// ask sends the RTR for the next n bytes, which land in b if it is not nil.
func (r *Recv) ask(n int, b *bounceBuffer) {
	e, ps := r.engine, &r.parts
	p := spareParts.Get().(*part)
	*p = part{number: ps.next, offset: ps.asked, len: n, bounce: b}
	ps.open, ps.next, ps.asked = append(ps.open, p), ps.next+1, ps.asked+n

	memory, offset := r.target, p.offset
	if b != nil {
		memory, offset = &b.memory, 0
	}
	e.Lanes.RecvTargets.Open(&p.recvTarget, lane.PartID{Transfer: r.ID, Part: p.number}, memory, offset, n)

	rtr := wire.RTR{Transfer: r.ID, Part: p.number, Offset: p.offset, Len: n, Confirm: n > 0 && (ps.staged || !memory.OnHost())}
	if e.Routes.RDMA != nil && r.forced() != proto.Fragments && !memory.Gathered() {
		window := memory.BufferRef // a view, not to be released
		window.Bytes, window.Offset = window.Bytes[offset:offset+n], window.Offset+offset
		if b != nil || r.buffer != nil {
			clear(window.Bytes) // the peer can read it, or leave it unwritten, and it has held others' data
		}
		p.windows, rtr.Keys = e.Routes.Expose(&window, hwio.ReadWrite)
	}
	if p.number == 0 && n == r.Size && worthEarly(n) && !rtr.Confirm && rtr.Keys == nil {
		rtr.Early = e.Lanes.RecvTargets.AdmitEarly(&p.recvTarget)
	}
	p.keyed, ps.staged = p.windows != nil, rtr.Confirm
	p.rtr.Frame = rtr.Frame(p.rtrBytes[:0])
	e.trace("RTR", r.ID, n)
	e.Host.Post(&p.rtr)
	e.WatchStall()
}

func (ps *parts) find(number uint32) int {
	return slices.IndexFunc(ps.open, func(p *part) bool { return p.number == number })
}

func (e *Engine) onATP(h hwio.Header) error {
	r := e.lookup(h.A)
	if r == nil {
		return checkEnded(h.A, e.lastRecv)
	}
	if h.Aux < r.parts.first {
		return nil
	}
	i := r.parts.find(h.Aux)
	if i < 0 {
		return wire.Violation("ATP for part %d of transfer %d, which was not asked for", h.Aux, h.A)
	}
	p := r.parts.open[i]
	if h.B > uint64(p.len-p.counted) || !p.keyed && p.counted+int(h.B) > p.recvTarget.Landed() {
		return wire.Violation("ATP for %d more bytes of a part of %d, with %d counted and %d landed", h.B, p.len, p.counted, p.recvTarget.Landed())
	}
	r.scheme = proto.Put
	if h.Flags&wire.FlagCounted != 0 {
		r.scheme = proto.Fragments
	}
	if p.counted += int(h.B); p.counted < p.len {
		return nil
	}
	spilled, err := r.seal(p)
	if !p.keyed && !p.recvTarget.Covered() {
		return wire.Violation("the data of part %d of transfer %d has gaps or overlaps", h.Aux, h.A)
	}
	r.parts.open = slices.Delete(r.parts.open, i, i+1)
	if err != nil {
		r.fail(err)
		return nil
	}
	r.copyPart(p, spilled)
	if !e.Host.MayHold(&p.rtr) {
		*p = part{}
		spareParts.Put(p)
	}
	r.advance()
	return nil
}

// advance goes on from the end of a part, or of a copy.
func (r *Recv) advance() {
	switch ps := &r.parts; {
	case ps.nothing:
		r.end(r.truncatedError())
	case ps.asked < r.Size:
		r.askForParts()
	case len(ps.open) == 0 && r.copies == 0:
		if ps.staged {
			r.answer(wire.Done, "")
		}
		r.end(nil)
	}
}

// seal takes away the lanes' and the peer's access to a part's memory.
func (r *Recv) seal(p *part) ([]lane.SpilledFrame, error) {
	e := r.engine
	e.stall.sealed++
	e.Routes.Revoke(p.windows)
	return e.Lanes.RecvTargets.Close(&p.recvTarget)
}

func (r *Recv) closeParts() {
	for _, p := range r.parts.open {
		_, _ = r.seal(p) // nothing of it is wanted
		r.engine.free(p.bounce)
	}
	r.parts.open = slices.Delete(r.parts.open, 0, len(r.parts.open))
}
