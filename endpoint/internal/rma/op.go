package rma

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto/wire"
)

// operation is a put, a get, a batch, an atomic operation or a flush. It is also
// the message that takes it to the endpoint, whose turn owns it from then on.
//
//	new -> issuing -> awaiting its pieces -> resolved and retired
//	          \-----------\-> resolved (cancelled) -> retired, at the last answer
type operation struct {
	*handle

	verb                   wire.Verb
	flush, batch, blocking bool
	epoch                  uint64 // fences before it
	spans                  []memh.Span
	one                    [1]memh.Span // spans, unless it is a batch
	holds                  memh.BufferRefSet
	scattering             *scattering // nil unless a provider made spans
	probes                 *lease      // whose owner it asks for a sign of life; it then has no future
	bytes                  int
	operand, expected, old uint64

	next     int    // the first span that is in no run yet
	number   uint64 // in the barrier, if it writes
	toDevice bool   // its target may run a message that follows before it, so it must be answered first
	// What it waits for.
	issuing  int // places where it is yet to be cut into pieces: the queue, and runs
	lent     int // pieces whose bytes another goroutine or a device has
	onDevice int // of those, how many a device has
	asked    int // requests that the peer has yet to answer

	cause    error // why it must end early, once it must
	cutShort bool  // some of it never ran, or was never answered
	failures failures

	inLive, inQueue, inAhead fifo.Link[*operation]
}

// spareOperations has those that succeeded.
var spareOperations = sync.Pool{New: func() any { return new(operation) }}

// handle is the part of an operation that is never reused, for a caller that may cancel
// it or look at it at any time.
type handle struct {
	engine *Engine
	future interface{ resolve(err error) }
	op     *operation  // another's, once it is over
	over   atomic.Bool // it has resolved, and spans and holds are gone
}

// Op is an operation together with its future.
type Op[T any] struct {
	handle
	promise actors.Promise[T]
	result  func(uint64) T // of the bytes moved, or of an atomic word's old value
}

func newOp[T any](e *Engine, verb wire.Verb, result func(uint64) T) *Op[T] {
	a, op := &Op[T]{result: result}, spareOperations.Get().(*operation)
	a.engine, a.future, a.op = e, a, op
	op.handle, op.verb = &a.handle, verb
	op.inLive.Item, op.inQueue.Item, op.inAhead.Item = op, op, op
	return a
}

// Launch starts the operation from outside the turn.
func (a *Op[T]) Launch(ctx context.Context) actors.Future[T] {
	e, op, f := a.engine, a.op, actors.NewFuture[T]()
	a.promise.Bind(f, e.group, &a.handle)
	err := op.cause
	if err == nil && op.holds.Closed() {
		err = e.Host.Wrap(memh.ErrRegionClosed)
	}
	if err == nil {
		err = e.initiator.reserve(ctx, op)
	}
	if err != nil {
		op.finish(err)
		return f
	}
	op.epoch = e.initiator.epoch.Load()
	a.promise.Watch(ctx, e.Watcher)
	e.Ref.Tell(op)
	return f
}

// Await launches the operation and waits for it.
func (a *Op[T]) Await(ctx context.Context) (T, error) {
	a.op.blocking = true
	return a.Launch(ctx).Wait()
}

// Run is Await for a transfer. If it is likely to be a long copy
// through a mapping, the caller does its share.
func (a *Op[T]) Run(ctx context.Context) error {
	op, in, pool := a.op, &a.engine.initiator, a.engine.CopyPool
	op.blocking = true
	helps := op.bytes > maxInline && len(op.spans) > 0 && // a provider may have left none
		in.unfinished.Load() == 0 && in.leases.mapped(&op.spans[0].Key) != nil
	if helps {
		pool.Join()
	}
	f := a.Launch(ctx)
	if helps {
		pool.Help(&a.over)
	}
	_, err := f.Wait()
	return err
}

func (a *Op[T]) resolve(err error) {
	var value T
	switch {
	case err != nil:
	case a.op.verb.Atomic():
		value = a.result(a.op.old)
	default:
		value = a.result(uint64(a.op.bytes))
	}
	a.promise.Resolve(value, err)
}

// finish gives the buffers back and resolves the future.
func (op *operation) finish(err error) {
	op.holds.Release()
	op.spans, op.one[0], op.scattering, op.failures = nil, memh.Span{}, nil, failures{}
	op.over.Store(true)
	if op.probes == nil {
		op.future.resolve(err)
	}
}

// awaitsPeer reports whether op was cancelled, and only the peer can end it.
func (op *operation) awaitsPeer() bool {
	return op.cause != nil && op.onDevice > 0
}

// size returns how many bytes of the peer's memory a span of op covers.
func (op *operation) size(s *memh.Span) int {
	if op.verb.Atomic() {
		return op.bytes
	}
	return len(s.Data)
}

// atomicRequest returns what an atomic operation asks for.
func (op *operation) atomicRequest() wire.RemoteRequest {
	return wire.RemoteRequest{Verb: op.verb, Offset: op.spans[0].Offset, Len: op.bytes, Operand: op.operand, Expected: op.expected}
}

// Undelivered fails an operation that reached the endpoint after its end.
func (op *operation) Undelivered() { op.engine.OnMessage(op) }

// Cancel implements actors.Canceler.
func (h *handle) Cancel(_ actors.Ticket, cause error) { h.engine.Ref.Tell(cancelOp{h, cause}) }
