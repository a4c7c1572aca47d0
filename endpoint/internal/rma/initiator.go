package rma

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/proto/wire"
)

// maxPending bounds the operations that are unfinished. Past it, a launch blocks.
const maxPending = 65536

// With gatherFrom requests unanswered, an async operation of at most gatherBytes
// waits for the next answer, so that a run of them shares frames.
const (
	gatherFrom  = 16
	gatherBytes = 4 << 10
)

// initiator starts this side's operations on the peer's memory, and resolves them.
type initiator struct {
	engine *Engine

	// Callers use these too.
	room       *semaphore.Weighted   // maxPending, for unfinished
	unfinished atomic.Int32          // operations that are launched and not retired
	epoch      atomic.Uint64         // fences so far
	cleared    atomic.Uint64         // no unfinished operation has an earlier epoch
	refusal    atomic.Pointer[error] // why none may start, once none may
	ended      atomic.Pointer[error] // Engine.ended
	leases     leases

	// The endpoint's turn owns the rest.
	live        fifo.Queue[*operation] // started and not retired
	ahead       fifo.Queue[*operation] // writes that a message could still overtake
	small, bulk track
	requests    requests
	copies      copies
	onDevice    []*devicePiece // at most maxOnDevice
	offDevice   uint64         // those that have ended
	scheduled   bool           // a pass is due in this turn
}

func (in *initiator) init(e *Engine) {
	in.engine, in.room = e, semaphore.NewWeighted(maxPending)
	in.requests.writer.init(e, in)
}

// reserve takes a place for an operation, and waits if there is none.
func (in *initiator) reserve(ctx context.Context, op *operation) error {
	e := in.engine
	if refusal := in.refusal.Load(); refusal != nil {
		return *refusal
	}
	err := ctx.Err()
	if err == nil && !in.room.TryAcquire(1) {
		e.group.Subscribe()
		err = in.room.Acquire(ctx, 1)
		e.group.Unsubscribe()
		if err != nil {
			return op.contextError(err, "too many earlier operations are unfinished")
		}
	}
	if err != nil {
		return op.contextError(err, "it had not started")
	}
	in.unfinished.Add(1)
	return nil
}

func (in *initiator) start(op *operation) {
	in.live.Push(&op.inLive)
	if refusal := in.refusal.Load(); op.cause == nil && refusal != nil {
		op.cause = *refusal
	}
	if op.cause != nil || len(op.spans) == 0 {
		op.cutShort = op.cause != nil
		in.settle(op)
		return
	}
	op.issuing = 1
	in.trackFor(op).queue.Push(&op.inQueue)
	if op.verb != wire.VerbGet {
		op.number = in.engine.Barrier.raise()
		in.ahead.Push(&op.inAhead)
	}
	if op.blocking || op.bytes > gatherBytes || in.requests.unanswered() < gatherFrom {
		in.schedule()
	}
}

// stop issues no more of op, and ends it as soon as it has its buffers back.
func (in *initiator) stop(op *operation, cause error) {
	if op.over.Load() || op.cause != nil && in.engine.ended == nil {
		return
	}
	if op.cause == nil {
		op.cause = cause
	}
	if !in.live.Has(&op.inLive) {
		return // its context ended before it arrived
	}
	op.cutShort = op.cutShort || op.issuing > 0 || op.flush
	op.issuing = 0
	in.trackFor(op).remove(op)
	if op.awaitsPeer() {
		in.abortOnDevice(op)
		in.engine.Host.AwaitsPeer()
	}
	in.settle(op)
	in.schedule()
}

// settle takes op as far towards its end as it can go.
func (in *initiator) settle(op *operation) {
	if op.issuing > 0 || op.lent > 0 {
		return
	}
	if (op.asked == 0 || !op.toDevice) && in.ahead.Remove(&op.inAhead) {
		in.schedule()
	}
	switch {
	case op.asked > 0:
		if op.cause != nil && !op.over.Load() {
			op.finish(op.cause)
		}
	case !op.flush || op.cutShort:
		in.retire(op)
	}
	for in.live.Len() > 0 && in.live.Front().Item.flush {
		in.retire(in.live.Front().Item)
	}
	if oldest := in.live.Front(); oldest != nil && oldest.Item.epoch != in.cleared.Load() {
		in.cleared.Store(oldest.Item.epoch)
	}
}

// retire is the last use of an operation that nothing has failed or cancelled.
func (in *initiator) retire(op *operation) {
	in.live.Remove(&op.inLive)
	reusable := op.cause == nil && op.failures.err == nil && in.engine.ended == nil
	switch {
	case op.over.Load():
	case op.cutShort:
		op.finish(op.cause)
	case op.flush:
		op.finish(in.engine.ended)
	default:
		op.finish(op.scattering.translate(op.failures.report()))
	}
	// Only now, since a flush that finds nothing unfinished returns at once.
	full := in.unfinished.Add(-1) >= maxPending-1
	if op.probes != nil { // it took no room
		in.leases.lastMapped.CompareAndSwap(op.probes, nil)
	} else if in.room.Release(1); full {
		in.engine.group.Fed()
	}
	if reusable {
		in.trackFor(op).dropStaged(op)
		*op = operation{}
		spareOperations.Put(op)
	}
	in.resume() // a fence may have been waiting
	if in.live.Len() == 0 {
		in.engine.Host.Retired()
	}
}

// sweep fails what is left when the lanes have stopped.
func (in *initiator) sweep(ended error) {
	in.submitCopies() // in case a pass crashed
	in.requests.forget()
	for _, op := range in.live.Items() {
		in.stop(op, ended)
		if in.live.Has(&op.inLive) {
			in.settle(op)
		}
	}
	in.leases.dropAll()
}

// trim gives back what an idle initiator does not need.
func (in *initiator) trim() {
	in.requests.writes.Trim()
	in.requests.reads.Trim()
	in.copies.spare, in.leases.refused = nil, refusals{}
}
