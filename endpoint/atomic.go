package endpoint

import (
	"context"
	"fmt"
	"math/bits"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/rma"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto/wire"
)

// Atomic is a word of a peer's host memory, in that peer's byte order. It is a
// small value, and safe from any goroutine.
//
// Each operation returns the value that the word had before it. They are atomic
// with each other, from any peer over any transport, and with package sync/atomic
// in the word's own process. The word's address must be a multiple of its size.
//
// An operation that reports that ctx ended has not run, unless its error also matches
// ErrUncertain: the update had left, and is over once a later Flush returns. Messages do
// not overtake one, just as they do not overtake a put.
type Atomic[T uint32 | uint64] struct {
	ep     *Endpoint
	key    memh.Key
	offset int
}

// Atomic32 returns the 32-bit word at offset in what key reaches.
func (e *Endpoint) Atomic32(key memh.Key, offset int) Atomic[uint32] {
	return Atomic[uint32]{e, key, offset}
}

// Atomic64 returns the 64-bit word at offset in what key reaches.
func (e *Endpoint) Atomic64(key memh.Key, offset int) Atomic[uint64] {
	return Atomic[uint64]{e, key, offset}
}

// String describes the word without its key's secret.
func (a Atomic[T]) String() string { return fmt.Sprintf("atomic(offset %d of %v)", a.offset, a.key) }

// GoString keeps the secret out of %#v.
func (a Atomic[T]) GoString() string { return a.String() }

// Load reads the word. Unlike the other operations, it needs only ReadOnly access.
func (a Atomic[T]) Load(ctx context.Context) (T, error) { return a.do(ctx, wire.VerbLoad, 0, 0) }

// FetchAdd adds delta to the word, wrapping around.
func (a Atomic[T]) FetchAdd(ctx context.Context, delta T) (old T, err error) {
	return a.do(ctx, wire.VerbAdd, delta, 0)
}

// FetchAnd clears the bits of the word that are not in mask.
func (a Atomic[T]) FetchAnd(ctx context.Context, mask T) (old T, err error) {
	return a.do(ctx, wire.VerbAnd, mask, 0)
}

// FetchOr sets the bits of mask in the word.
func (a Atomic[T]) FetchOr(ctx context.Context, mask T) (old T, err error) {
	return a.do(ctx, wire.VerbOr, mask, 0)
}

// FetchXor flips the bits of mask in the word.
func (a Atomic[T]) FetchXor(ctx context.Context, mask T) (old T, err error) {
	return a.do(ctx, wire.VerbXor, mask, 0)
}

// Swap sets the word to value.
func (a Atomic[T]) Swap(ctx context.Context, value T) (old T, err error) {
	return a.do(ctx, wire.VerbSwap, value, 0)
}

// CompareAndSwap sets the word to value if it is expected. It did so if old
// equals expected.
func (a Atomic[T]) CompareAndSwap(ctx context.Context, expected, value T) (old T, err error) {
	return a.do(ctx, wire.VerbCompareAndSwap, value, expected)
}

// LoadAsync starts a Load.
func (a Atomic[T]) LoadAsync(ctx context.Context) actors.Future[T] {
	return a.start(ctx, wire.VerbLoad, 0, 0)
}

// FetchAddAsync starts a FetchAdd.
func (a Atomic[T]) FetchAddAsync(ctx context.Context, delta T) actors.Future[T] {
	return a.start(ctx, wire.VerbAdd, delta, 0)
}

// FetchAndAsync starts a FetchAnd.
func (a Atomic[T]) FetchAndAsync(ctx context.Context, mask T) actors.Future[T] {
	return a.start(ctx, wire.VerbAnd, mask, 0)
}

// FetchOrAsync starts a FetchOr.
func (a Atomic[T]) FetchOrAsync(ctx context.Context, mask T) actors.Future[T] {
	return a.start(ctx, wire.VerbOr, mask, 0)
}

// FetchXorAsync starts a FetchXor.
func (a Atomic[T]) FetchXorAsync(ctx context.Context, mask T) actors.Future[T] {
	return a.start(ctx, wire.VerbXor, mask, 0)
}

// SwapAsync starts a Swap.
func (a Atomic[T]) SwapAsync(ctx context.Context, value T) actors.Future[T] {
	return a.start(ctx, wire.VerbSwap, value, 0)
}

// CompareAndSwapAsync starts a CompareAndSwap.
func (a Atomic[T]) CompareAndSwapAsync(ctx context.Context, expected, value T) actors.Future[T] {
	return a.start(ctx, wire.VerbCompareAndSwap, value, expected)
}

func (a Atomic[T]) do(ctx context.Context, verb wire.Verb, operand, expected T) (T, error) {
	r := a.request(verb, operand, expected)
	if old, done, err := a.ep.remote.TryAtomic(ctx, a.key, &r); done {
		return T(old), err
	}
	return rma.Atomic[T](&a.ep.remote, a.key, &r).Await(ctx)
}

func (a Atomic[T]) start(ctx context.Context, verb wire.Verb, operand, expected T) actors.Future[T] {
	r := a.request(verb, operand, expected)
	switch old, done, err := a.ep.remote.TryAtomic(ctx, a.key, &r); {
	case !done:
		return rma.Atomic[T](&a.ep.remote, a.key, &r).Launch(ctx)
	case err != nil:
		return failed[T](err)
	default:
		return actors.Succeeded(T(old))
	}
}

func (a Atomic[T]) request(verb wire.Verb, operand, expected T) wire.RemoteRequest {
	size := bits.Len64(uint64(^T(0))) / 8
	return wire.RemoteRequest{Verb: verb, Offset: a.offset, Len: size, Operand: uint64(operand), Expected: uint64(expected)}
}
