package rma

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
)

func exercise[T uint32 | uint64](l *link, word tagwire.Atomic[T]) {
	was := func(want T) func(T, error) {
		return func(old T, err error) {
			l.t.Helper()
			require.NoError(l.t, err)
			require.Equal(l.t, want, old)
		}
	}
	top := ^T(0)
	was(0)(word.Swap(l.ctx, top))
	was(top)(word.FetchAdd(l.ctx, 0b1101)) // wraps around
	was(0b1100)(word.FetchAnd(l.ctx, 0b0110))
	was(0b0100)(word.FetchOr(l.ctx, 0b0101))
	was(0b0101)(word.FetchXor(l.ctx, 0b0110))
	was(0b0011)(word.CompareAndSwap(l.ctx, 7, 9))
	was(0b0011)(word.CompareAndSwap(l.ctx, 3, top))
	was(top)(word.Load(l.ctx))

	was(top)(word.FetchAddAsync(l.ctx, 0b1101).Wait())
	was(0b1100)(word.FetchAndAsync(l.ctx, 0b0110).Wait())
	was(0b0100)(word.FetchOrAsync(l.ctx, 0b0101).Wait())
	was(0b0101)(word.FetchXorAsync(l.ctx, 0b0110).Wait())
	was(0b0011)(word.CompareAndSwapAsync(l.ctx, 3, 9).Wait())
	was(9)(word.SwapAsync(l.ctx, 1).Wait())
	was(1)(word.LoadAsync(l.ctx).Wait())
}

func TestEveryAtomicOperation(t *testing.T) {
	each(t, func(t *testing.T, l *link) {
		r := l.region(32, tagwire.ReadWrite)
		exercise(l, l.ep.Atomic32(r.Key(), 4))
		exercise(l, l.ep.Atomic64(r.Key(), 16))
		want := make([]byte, 32)
		binary.NativeEndian.PutUint32(want[4:], 1)
		binary.NativeEndian.PutUint64(want[16:], 1)

		odd, err := r.Grant(2, 16, tagwire.ReadWrite)
		require.NoError(t, err)
		_, err = l.ep.Atomic32(odd.Key(), 0).Swap(l.ctx, 5)
		require.ErrorIs(t, err, tagwire.ErrMisaligned)
		_, err = l.ep.Atomic64(r.Key(), 4).Swap(l.ctx, 5)
		require.ErrorIs(t, err, tagwire.ErrMisaligned)
		assert.Equal(t, want, l.contents(r))

		readable := l.region(8, tagwire.ReadOnly)
		data := l.fill(readable, 1)
		value, err := l.ep.Atomic64(readable.Key(), 0).Load(l.ctx)
		require.NoError(t, err)
		assert.Equal(t, binary.NativeEndian.Uint64(data), value)
	})
}

func TestAtomicAcrossPeersAndTransports(t *testing.T) {
	rounds := 5000
	if testing.Short() {
		rounds = 300
	}
	ctx := testutil.Context(t)
	target := testutil.Setup{Transport: "tcp"}.Worker(t, tagwire.WithTransports(testutil.Transports()...), tagwire.WithCQs(2))
	r, err := target.Alloc(8, tagwire.ReadWrite)
	require.NoError(t, err)
	grant, err := r.Grant(0, 8, tagwire.ReadWrite)
	require.NoError(t, err)

	var words []tagwire.Atomic[uint64]
	for _, transport := range testutil.Transports() {
		for _, key := range []tagwire.Key{r.Key(), grant.Key()} {
			ep, _ := testutil.Connect(t, testutil.Setup{Transport: transport}.Worker(t), target)
			words = append(words, ep.Atomic64(key, 0))
		}
	}
	olds := make([]uint64, len(words)*rounds)
	var g errgroup.Group
	for i, word := range words {
		g.Go(func() (err error) {
			futures := make([]tagwire.Future[uint64], rounds)
			for j := range futures {
				futures[j] = word.FetchAddAsync(ctx, 1)
			}
			for j := 0; j < rounds && err == nil; j++ {
				olds[i*rounds+j], err = futures[j].Wait()
			}
			return err
		})
	}
	require.NoError(t, g.Wait())
	slices.Sort(olds)
	for i, old := range olds {
		require.Equal(t, uint64(i), old, "each addition sees a value of its own")
	}
}

func TestAPrintedAtomicHidesItsKey(t *testing.T) {
	l := connect(t, testutil.Setup{Transport: testutil.Transports()[0]}, register)
	word := l.ep.Atomic32(l.region(16, tagwire.ReadWrite).Key(), 4)
	for _, verb := range []string{"%v", "%+v", "%#v", "%s"} {
		assert.Equal(t, "atomic(offset 4 of key(16 bytes, read-write))", fmt.Sprintf(verb, word))
	}
}
