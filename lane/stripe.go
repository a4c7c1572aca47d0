package lane

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/internal/scratch"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto"
)

// transfer is a Transfer that is under way. It leaves the host as stripes, and
// comes back as [Done].
type transfer struct {
	Transfer

	stripes  []stripe
	one      [1]stripe   // stripes, in the usual case
	fetch    *fetch      // in place of stripes, for a loan
	copyLane *actors.Ref // nil if each lane fills its own staging buffers
	flushed  bool        // the stripes have all flushed, and ATPs are under way
	result   error       // set just before Done

	open       atomic.Int32 // stripes yet to finish
	incomplete atomic.Bool  // a stripe ended early, so the peer's count can never add up
	failure    atomic.Pointer[error]
}

// stripe is the part of a transfer that is at one stage on one lane. It is either
// in a stage message, or at rest on its lane, which alone touches it.
type stripe struct {
	*transfer
	lane *Lane

	next, end int // of the bytes in Source yet to be taken up
	stride    int // from one staged fragment to the next
	carried   int // bytes taken up so far; an ATP's count

	// The piece in hand: all of the share, one step of it, or one staged fragment.
	at, left  int
	bounce    *memh.BounceBuffer
	staged    []byte            // the filled part of bounce
	hasSlot   bool              // counts in lane.staged
	bounceReg hwio.Registration // of bounce
	early     bool              // its put has yet to be resumed
	oneSided  bool              // written by the device, not sent in frames

	data, control Packet
	packed        *scratch.Buffer // small gathered pieces, for the data frame
	op            hwio.Op
	inDevice      bool
	deviceErr     error // of op; the stripe ends with it once the peer has answered a flush
	flushNumber   uint64

	rest  fifo.Link[*stripe] // in lane.stripes
	queue fifo.Link[*stripe] // in whichever of the lane's queues it waits on
}

// transfers spares a stream of large messages the garbage collections that would stall it.
var transfers = sync.Pool{New: func() any { return new(transfer) }}

func newTransfer(spec *Transfer) *transfer {
	t := transfers.Get().(*transfer)
	t.Transfer = *spec
	return t
}

// Recycle ends the use of a transfer whose owner has heard of its end. Only one that ran
// to its end on the host's turn is sure to be out of every lane's sight.
func Recycle(handle TransferHandle) {
	t := handle.(*transfer)
	if t.err() == nil && len(t.stripes) == 1 && t.stripes[0].lane.direct && t.copyLane == nil {
		*t = transfer{}
		transfers.Put(t)
	}
}

// abort is the message that stops a transfer's stripes on one lane.
type abort struct{ *transfer }

func (t *transfer) Abort() { t.stop(ErrAborted) }

// stop records the first error, and has every lane drop its stripes.
func (t *transfer) stop(err error) {
	if !t.failure.CompareAndSwap(nil, &err) {
		return
	}
	if t.fetch != nil {
		t.fetch.giveUp()
		return
	}
	for i := range t.Lanes {
		t.Lanes[i].ref.Tell(abort{t})
	}
}

func (t *transfer) err() error {
	if err := t.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// makeStripes gives each share up to perShare stripes, which take turns at its fragments.
func (t *transfer) makeStripes(perShare int) {
	t.stripes = t.one[:0]
	total := 0
	for _, s := range t.Shares {
		total += s.Len
		for i := 0; i == 0 || i < perShare && i*proto.FragmentSize < s.Len; i++ {
			t.stripes = append(t.stripes, stripe{
				transfer: t, lane: t.Lanes[s.Lane],
				next: s.Offset + i*proto.FragmentSize, end: s.Offset + s.Len, stride: perShare * proto.FragmentSize, early: t.Early > 0,
			})
		}
	}
	t.open.Store(int32(len(t.stripes)))
	if t.Scheme == proto.Pipeline {
		t.stripes = append(t.stripes, stripe{transfer: t, lane: t.Lanes[0], carried: total})
	}
	for i := range t.stripes {
		g := &t.stripes[i]
		g.rest.Item, g.queue.Item = g, g
		g.data.Sender, g.data.Own = (*dataSender)(g), true
		g.control.Sender, g.control.Own = (*controlSender)(g), true
	}
}

// carriers returns the stripes that move bytes. A pipeline has one more, for its ATP.
func (t *transfer) carriers() []stripe {
	if t.Scheme == proto.Pipeline {
		return t.stripes[:len(t.stripes)-1]
	}
	return t.stripes
}

// enterStage is enter, with a record in the log.
func (l *Lane) enterStage(g *stripe, stage string) bool {
	goOn := l.enter(g)
	if goOn {
		l.trace(stage, g)
	}
	return goOn
}

// enter takes in a stripe from a message, and reports whether it should go on.
func (l *Lane) enter(g *stripe) bool {
	if l.closed {
		l.finish(g, ErrLaneClosed)
		return false
	}
	if err := g.err(); err != nil && !g.owesFlush() {
		l.finish(g, err)
		return false
	}
	l.stripes.Push(&g.rest)
	return true
}

// owesFlush reports whether the stripe, between two stages, has written memory that the
// peer goes on using. It flushes even if aborted, or that could land after a later write.
func (g *stripe) owesFlush() bool { return g.Unannounced && g.oneSided }

// pass sends a stripe on to its next stage.
func (l *Lane) pass(g *stripe, stage stage) {
	l.stripes.Remove(&g.rest)
	g.lane.ref.Tell(stage)
}

func (l *Lane) abort(t *transfer) {
	for i := range t.stripes {
		// One that the device holds, or whose ATP it has failed, ends once its outcome is
		// known, and one in a stage message when it enters that stage.
		switch g := &t.stripes[i]; {
		case g.lane != l || !l.stripes.Has(&g.rest):
		case g.inDevice:
			l.withdrawOp(g)
		case g.deviceErr == nil || !g.mayHaveCommitted():
			l.finish(g, ErrAborted)
		}
	}
}

// finish ends a stripe's work on this lane, wherever it had got to.
func (l *Lane) finish(g *stripe, err error) {
	l.stripes.Remove(&g.rest)
	l.sending.Remove(&g.queue)
	l.flushing.Remove(&g.queue)
	l.unstaged.Remove(&g.queue)
	l.unqueue(&g.control)
	if l.unqueue(&g.data) {
		l.chunkGone(g)
	}
	l.freeBounce(g)
	g.packed.Free()
	g.packed = nil
	if l.hasOutput() {
		l.deferTransmit()
	}
	g.stripeFinished(err)
}

// stripeFinished runs on each stripe's lane, and goes on for the last of them.
func (t *transfer) stripeFinished(err error) {
	if err != nil {
		t.stop(err)
		t.incomplete.Store(true)
	}
	if t.open.Add(-1) > 0 {
		return
	}
	switch {
	case t.incomplete.Load():
		t.done(t.err())
	case t.needsATP() && !t.flushed:
		t.acknowledge()
	case t.Scheme == proto.Get && t.Source.Allocation() != nil:
		t.finishDeviceGet()
	default:
		t.done(nil)
	}
}

// finishDeviceGet ends a get into a plug-in's memory, after a flush if that needs one.
func (t *transfer) finishDeviceGet() {
	if needed, err := t.needsFlush(); needed {
		t.Copier.start(flushGet{t})
	} else {
		t.done(err)
	}
}

// needsFlush turns the plug-in's panic into the endpoint's crash. The lane's own
// supervision would lose the transfer, whose stripes have all left it.
func (t *transfer) needsFlush() (needed bool, err error) {
	defer func() {
		if reason := recover(); reason != nil {
			crash := actors.NewCrashed(reason)
			err = fmt.Errorf("%w: %w", hwio.ErrPeerLost, crash.Err)
			t.Lanes[0].HostRef.Tell(crash)
		}
	}()
	return t.Source.NeedsFlush(), nil
}

func (t *transfer) done(err error) {
	t.result = err
	t.Lanes[0].HostRef.Tell(Done{t})
}
