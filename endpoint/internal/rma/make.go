package rma

import (
	"context"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto/wire"
)

// The functions here make an operation, on any goroutine. Its future's value is
// what result makes of the number of bytes that it moved.

// Transfer makes a put or a get.
func Transfer[T any](e *Engine, verb wire.Verb, s memh.Span, result func(bytes uint64) T) *Op[T] {
	return TransferHeld(e, verb, s.Key, s.Offset, e.Memory.Hold(s.Data), result)
}

// TransferHeld is Transfer for all of local, whose hold it takes over.
func TransferHeld[T any](e *Engine, verb wire.Verb, key memh.Key, offset int, local memh.BufferRef, result func(bytes uint64) T) *Op[T] {
	a := newOp(e, verb, result)
	op := a.op
	op.one[0] = memh.Span{Key: key, Offset: offset, Data: local.Bytes}
	op.spans, op.holds, op.bytes = op.one[:], memh.NewBufferRefSet(local), len(local.Bytes)
	return a
}

// GetBatch makes a batch of gets.
func GetBatch[T any](e *Engine, spans []memh.Span, result func(bytes uint64) T) *Op[T] {
	return batch(e, wire.VerbGet, spans, result)
}

// PutBatch makes a batch of puts, by way of a provider if lane 0 has one.
func PutBatch[T any](ctx context.Context, e *Engine, spans []memh.Span, result func(bytes uint64) T) *Op[T] {
	a := batch(e, wire.VerbPut, spans, result)
	if p := hwio.ProviderFor[hwio.ScatterProvider](e.Conn, hwio.CanScatter); p != nil && !a.op.holds.Closed() && ctx.Err() == nil && e.initiator.refusal.Load() == nil {
		a.op.scatter(ctx, p)
	}
	return a
}

func batch[T any](e *Engine, verb wire.Verb, spans []memh.Span, result func(bytes uint64) T) *Op[T] {
	a := newOp(e, verb, result)
	op := a.op
	op.batch, op.spans = true, spans
	for i := range spans {
		op.holds.Add(e.Memory, spans[i].Data)
		op.bytes += len(spans[i].Data)
	}
	return a
}

// Flush makes an operation that only waits for those before it.
func Flush[T any](e *Engine, result func(bytes uint64) T) *Op[T] {
	a := newOp(e, wire.VerbKey, result)
	a.op.flush = true
	return a
}

// Atomic makes an atomic operation, whose value is the word's old one.
func Atomic[T uint32 | uint64](e *Engine, key memh.Key, r *wire.RemoteRequest) *Op[T] {
	a := TransferHeld(e, r.Verb, key, r.Offset, memh.BufferRef{}, word[T])
	a.op.bytes, a.op.operand, a.op.expected = r.Len, r.Operand, r.Expected
	return a
}

func word[T uint32 | uint64](old uint64) T { return T(old) }

// Invalid makes an operation that fails with err.
func Invalid[T any](e *Engine, err error) *Op[T] {
	a := newOp[T](e, wire.VerbKey, nil)
	a.op.cause = e.Host.Wrap(err)
	return a
}
