package endpoint

import (
	"context"
	"sync/atomic"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto"
)

// remoteOp is a put, a get, a batch, an atomic operation or a flush. It is also
// the message that takes it to the endpoint, whose turn owns it from then on.
//
//	new -> issuing -> awaiting its pieces -> resolved and retired
//	          \-----------\-> resolved (cancelled) -> retired, at the last answer
type remoteOp struct {
	ep     *Endpoint
	future interface{ resolve(err error) }
	over   atomic.Bool // it has resolved, and spans and holds are gone

	verb                   proto.Verb
	flush, batch, blocking bool
	epoch                  uint64 // fences before it
	spans                  []Span
	one                    [1]Span // spans, unless it is a batch
	holds                  memh.HoldSet
	scattering             *scattering // nil unless a provider made spans
	bytes                  int
	operand, expected, old uint64

	next   int    // the first span that is in no run yet
	number uint64 // in the barrier, if it writes
	// What it waits for.
	issuing int // places where it is yet to be cut into pieces: the queue, and runs
	lent    int // pieces whose bytes another goroutine or a device has
	asked   int // requests that the peer has yet to answer

	cause    error // why it must end early, once it must
	cutShort bool  // some of it never ran, or was never answered
	failures failures

	inLive, inQueue, inAhead fifo.Link[*remoteOp]
}

// awaited is an operation together with its future.
type awaited[T any] struct {
	remoteOp
	promise actors.Promise[T]
	value   func(*remoteOp) T
}

func newAwaited[T any](e *Endpoint, verb proto.Verb, value func(*remoteOp) T) *awaited[T] {
	a := &awaited[T]{value: value}
	op := &a.remoteOp
	op.ep, op.verb, op.future = e, verb, a
	op.inLive.Item, op.inQueue.Item, op.inAhead.Item = op, op, op
	return a
}

// setSpan gives op its only span, and takes over the hold on it.
func (op *remoteOp) setSpan(s Span, hold memh.Hold) {
	op.one[0], op.spans, op.holds, op.bytes = s, op.one[:], memh.NewHoldSet(hold), len(s.Data)
}

// launch starts the operation from outside the turn.
func (a *awaited[T]) launch(ctx context.Context) actors.Future[T] {
	e, f := a.ep, actors.NewFuture[T]()
	a.promise.Bind(f, e.group, &a.remoteOp)
	err := a.cause
	if err == nil {
		err = e.initiator.admit(ctx)
	}
	if err != nil {
		a.finish(err)
		return f
	}
	a.epoch = e.initiator.epoch.Load()
	a.promise.Watch(ctx, &e.watcher)
	e.ref.Tell(&a.remoteOp)
	return f
}

// run launches a transfer and waits for it. If it is likely to be a long copy
// through a mapping, the caller does its share.
func (a *awaited[T]) run(ctx context.Context) error {
	a.blocking = true
	in, crew := &a.ep.initiator, a.ep.worker.crew
	helps := a.bytes > maxInline && in.unfinished.Load() == 0 && in.leases.mapped(&a.spans[0].Key) != nil
	if helps {
		crew.Join()
	}
	f := a.launch(ctx)
	if helps {
		crew.Help(&a.over)
	}
	_, err := f.Wait()
	return err
}

func (a *awaited[T]) resolve(err error) {
	var value T
	if err == nil {
		value = a.value(&a.remoteOp)
	}
	a.promise.Resolve(value, err)
}

// finish gives the buffers back and resolves the future.
func (op *remoteOp) finish(err error) {
	op.holds.Release()
	op.spans, op.one[0], op.scattering, op.failures = nil, Span{}, nil, failures{}
	op.over.Store(true)
	op.future.resolve(err)
}

// size returns how many bytes of the peer's memory a span of op covers.
func (op *remoteOp) size(s *Span) int {
	if op.verb.Atomic() {
		return op.bytes
	}
	return len(s.Data)
}

// Open starts the operation.
func (op *remoteOp) Open() { op.ep.initiator.start(op) }

// Undelivered fails an operation that reached the endpoint after its end.
func (op *remoteOp) Undelivered() { op.Open() }

// Cancel implements actors.Canceler. An operation is never reused.
func (op *remoteOp) Cancel(_ actors.Ticket, cause error) { op.ep.ref.Tell(cancelRemote{op, cause}) }

type cancelRemote struct {
	op    *remoteOp
	cause error
}

func (m cancelRemote) Open() { m.op.ep.initiator.stop(m.op, m.op.ep.wrap(m.cause)) }
