package lane

import (
	"errors"
	"sync/atomic"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto"
)

// The errors of a [Transfer] that did not fail on its own.
var (
	ErrAborted    = errors.New("transfer aborted")
	ErrLaneClosed = errors.New("lane closed")
)

// Transfer is one movement of bytes by the lanes: a put of one part, or a get.
// The host fills in the exported fields, starts it, and leaves it alone until
// it comes back as [Done]. Until then the lanes borrow its memory.
type Transfer struct {
	ID     PartID
	Scheme proto.Scheme
	Source *Source       // a put's whole message; a get's destination
	Offset int           // of the part, in Source
	Keys   proto.Keys    // the peer's windows
	Shares []proto.Share // who carries what, by offset in Source
	Lanes  []*Lane       // by Share.Lane

	// Registrations, by lane, cover Source. Without them, only staging buffers
	// are written one-sidedly.
	Registrations []hwio.Registration
	// Fenced ends each leg with its own ATP, with no flush.
	Fenced bool
	// Unannounced makes it RDMA alone, of which the peer is not told: there is no
	// ATP. Source then starts at offset Window in the peer's windows.
	Unannounced bool
	Window      int
	// Owner gets the transfer back.
	Owner Owner

	legs    []leg
	one     [1]leg // legs, in the usual case
	fetch   *fetch // in place of legs, for a loan
	flushed bool   // the legs have all flushed, and ATPs are under way

	open    atomic.Int32 // legs yet to finish
	spoilt  atomic.Bool  // a leg ended early, so the peer's count can never add up
	failure atomic.Pointer[error]
}

// Owner is the operation that a [Transfer] is part of.
type Owner interface {
	// Transferred runs once, under the host's turn. A nil error means that the
	// transfer committed, even if it was aborted too late to stop it.
	Transferred(t *Transfer, err error)
}

// Done tells the host that the lanes have finished with a transfer.
type Done struct {
	transfer *Transfer
	err      error
}

// Open passes the transfer to its owner.
func (d Done) Open() { d.transfer.Owner.Transferred(d.transfer, d.err) }

// leg is the part of a transfer that is at one stage on one lane. It is either
// in a stage message, or at rest on its lane, which alone touches it.
type leg struct {
	*Transfer
	lane *Lane

	next, end int // of the bytes in Source yet to be taken up
	stride    int // from one staged fragment to the next
	carried   int // bytes taken up so far; an ATP's count

	// The piece in hand: all of the share, or one staged fragment.
	at, left int
	stage    *memh.Stage
	staged   []byte            // the filled part of stage
	hasSlot  bool              // counts in lane.staged
	stageReg hwio.Registration // of stage
	oneSided bool              // written by the device, not sent in frames

	data, control Packet
	scratch       []byte // small gathered pieces, packed
	op            hwio.Op
	inDevice      bool
	deviceErr     error // of op; the leg ends with it once the peer has answered a flush
	flushNumber   uint64

	rest  fifo.Link[*leg] // in lane.legs
	queue fifo.Link[*leg] // in whichever of the lane's queues it waits on
}

// abort is the message that stops a transfer's legs on one lane.
type abort struct{ *Transfer }

// Abort asks the lanes to stop soon. Done still follows.
func (t *Transfer) Abort() { t.stop(ErrAborted) }

// stop records the first error, and has every lane drop its legs.
func (t *Transfer) stop(err error) {
	if !t.failure.CompareAndSwap(nil, &err) {
		return
	}
	if t.fetch != nil {
		t.fetch.giveUp()
		return
	}
	for _, l := range t.Lanes {
		if l != nil && l.conn != nil {
			l.ref.Tell(abort{t})
		}
	}
}

func (t *Transfer) err() error {
	if err := t.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// makeLegs gives each share up to perShare legs, which take turns at its fragments.
func (t *Transfer) makeLegs(perShare int) {
	t.legs = t.one[:0]
	for _, s := range t.Shares {
		for i := 0; i == 0 || i < perShare && i*proto.FragmentSize < s.Len; i++ {
			t.legs = append(t.legs, leg{
				Transfer: t, lane: t.Lanes[s.Lane],
				next: s.Offset + i*proto.FragmentSize, end: s.Offset + s.Len, stride: perShare * proto.FragmentSize,
			})
		}
	}
	t.open.Store(int32(len(t.legs)))
	if t.Scheme == proto.Pipeline {
		t.legs = append(t.legs, leg{Transfer: t, lane: t.Lanes[0]})
	}
	for i := range t.legs {
		g := &t.legs[i]
		g.rest.Item, g.queue.Item, g.data.leg, g.control.leg = g, g, g, g
	}
}

// carriers returns the legs that move bytes. A pipeline has one more, for its ATP.
func (t *Transfer) carriers() []leg {
	if t.Scheme == proto.Pipeline {
		return t.legs[:len(t.legs)-1]
	}
	return t.legs
}

// admit takes in a leg from a stage message, and reports whether it should go on.
func (l *Lane) admit(g *leg, stage string) bool {
	if l.closed {
		l.finish(g, ErrLaneClosed)
		return false
	}
	if err := g.err(); err != nil {
		l.finish(g, err)
		return false
	}
	l.trace(stage, g)
	l.legs.Push(&g.rest)
	return true
}

// pass sends a leg on to its next stage.
func (l *Lane) pass(g *leg, stage stage) {
	l.legs.Remove(&g.rest)
	g.lane.ref.Tell(stage)
}

func (l *Lane) abort(t *Transfer) {
	for i := range t.legs {
		// One that the device holds or has failed ends once its outcome is known,
		// and one in a stage message when it is admitted.
		if g := &t.legs[i]; g.lane == l && l.legs.Has(&g.rest) && !g.inDevice && g.deviceErr == nil {
			l.finish(g, ErrAborted)
		}
	}
}

// finish ends a leg's work on this lane, wherever it had got to.
func (l *Lane) finish(g *leg, err error) {
	l.legs.Remove(&g.rest)
	l.sending.Remove(&g.queue)
	l.flushing.Remove(&g.queue)
	l.unstaged.Remove(&g.queue)
	l.unqueue(&g.control)
	if l.unqueue(&g.data) {
		l.out.chunk = nil
	}
	l.freeStage(g)
	if l.hasOutput() {
		l.deferTransmit()
	}
	g.legFinished(err)
}

// legFinished runs on each leg's lane, and goes on for the last of them.
func (t *Transfer) legFinished(err error) {
	if err != nil {
		t.stop(err)
		t.spoilt.Store(true)
	}
	if t.open.Add(-1) > 0 {
		return
	}
	switch {
	case t.spoilt.Load():
		t.done(t.err())
	case t.needsATP() && !t.flushed:
		t.acknowledge()
	default:
		t.done(nil)
	}
}

func (t *Transfer) done(err error) { t.Lanes[0].HostRef.Tell(Done{t, err}) }
