package group_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/group"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// uses has each way to give a collective of two ranks a buffer. Rank 0 is the root.
var uses = map[string]func(ctx context.Context, g *group.Group, b []byte) error{
	"Broadcast": func(ctx context.Context, g *group.Group, b []byte) error { return group.Broadcast(ctx, g, 0, b) },
	"AllReduce dst": func(ctx context.Context, g *group.Group, b []byte) error {
		return group.AllReduce(ctx, g, b, make([]byte, len(b)), group.Sum)
	},
	"Reduce src": func(ctx context.Context, g *group.Group, b []byte) error {
		return group.Reduce(ctx, g, 0, make([]byte, len(b)), b, group.Sum)
	},
	"ReduceScatter": func(ctx context.Context, g *group.Group, b []byte) error {
		return group.ReduceScatter(ctx, g, make([]byte, len(b)/2), b, group.Sum)
	},
	"AllGather": func(ctx context.Context, g *group.Group, b []byte) error {
		return group.AllGather(ctx, g, b, make([]byte, len(b)/2))
	},
	"Gather": func(ctx context.Context, g *group.Group, b []byte) error {
		return group.Gather(ctx, g, 0, b, make([]byte, len(b)/2))
	},
	"Scatter": func(ctx context.Context, g *group.Group, b []byte) error {
		return group.Scatter(ctx, g, 0, make([]byte, len(b)/2), b)
	},
	"AllToAll": func(ctx context.Context, g *group.Group, b []byte) error {
		_, err := group.AllToAll(ctx, g, [][]byte{b, b})
		return err
	},
}

func alloc(t *testing.T, r rank, size int) (*tagwire.Region, []byte) {
	region, err := r.worker.Alloc(size, tagwire.Local)
	require.NoError(t, err)
	return region, region.Bytes()
}

func requireClosedRegion(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		require.ErrorIs(t, err, group.ErrMismatch)
		require.ErrorContains(t, err, "rank 0 called")
		require.ErrorContains(t, err, "region is closed")
	}
}

func TestASliceOfAClosedRegionIsABadArgument(t *testing.T) {
	ranks := newJob(t, 2)
	region, stale := alloc(t, ranks[0], 64)
	require.NoError(t, region.Close())
	buffers := [][]byte{stale, make([]byte, len(stale))}
	for _, use := range uses {
		requireClosedRegion(t, together(t, ranks, func(ctx context.Context, i int, r rank) error { return use(ctx, r.Group, buffers[i]) })...)
		shrink(t, ranks)
	}
	for _, ignores := range []string{"Gather", "Scatter"} {
		succeed(t, ranks, func(ctx context.Context, i int, r rank) error { return uses[ignores](ctx, r.Group, buffers[1-i]) })
	}
	succeed(t, ranks, func(ctx context.Context, i int, r rank) error {
		return group.Reduce(ctx, r.Group, 0, buffers[1-i], make([]byte, len(stale)), group.Sum)
	})
}

// closeDuring starts rank 0's collective on a region, and then that region's Close.
func closeDuring(t *testing.T, r rank, size int, collective func([]byte) error) (returned, closed chan error) {
	region, buf := alloc(t, r, size)
	returned = make(chan error, 1)
	go func() { returned <- collective(buf) }()
	require.Eventually(t, r.HasLink, testutil.Patience, time.Millisecond)
	return returned, beginClose(t, r, region)
}

// beginClose returns once the region, which is held, refuses new holds.
func beginClose(t *testing.T, r rank, region *tagwire.Region) (closed chan error) {
	buf, closed := region.Bytes(), make(chan error, 1)
	go func() { closed <- region.Close() }()
	require.Eventually(t, func() bool {
		var h tagwire.Hold
		defer h.Release()
		return r.worker.Hold(&h, buf) != nil
	}, testutil.Patience, time.Millisecond)
	return closed
}

// AllToAll copies short parts itself, and a rank's own only after it has heard from the others.
func TestARegionsCloseWaitsForACollective(t *testing.T) {
	ranks, ctx := newJob(t, 2), testutil.Context(t)
	var in [][]byte
	returned, closed := closeDuring(t, ranks[0], 1, func(own []byte) (err error) {
		own[0] = 2
		in, err = group.AllToAll(ctx, ranks[0].Group, [][]byte{own, nil})
		return err
	})
	require.Empty(t, closed)
	_, err := group.AllToAll(ctx, ranks[1].Group, [][]byte{{3}, nil})
	require.NoError(t, err)
	require.NoError(t, wait.Receive(t, testutil.Patience, returned))
	require.NoError(t, wait.Receive(t, testutil.Patience, closed))
	require.Equal(t, [][]byte{{2}, {3}}, in)
}

func TestACollectiveThatARegionsCloseFailsSaysSo(t *testing.T) {
	const size = 1 << 20
	for name, use := range uses {
		t.Run(name, func(t *testing.T) {
			ranks, ctx := newJob(t, 2), testutil.Context(t)
			returned, closed := closeDuring(t, ranks[0], size, func(buf []byte) error { return use(ctx, ranks[0].Group, buf) })
			// It succeeds if rank 0 has only to copy and combine from here on.
			for _, err := range []error{use(ctx, ranks[1].Group, make([]byte, size)), wait.Receive(t, testutil.Patience, returned)} {
				if err != nil {
					requireClosedRegion(t, err)
				}
			}
			require.NoError(t, wait.Receive(t, testutil.Patience, closed))
			shrink(t, ranks)
		})
	}
}

// Ranks 0 and 2 each send to the other from a region that has begun to close, and receive
// into memory that has not.
func TestRanksWhoseRegionsCloseDoNotWaitForEachOther(t *testing.T) {
	ranks, ctx := newJob(t, 4), testutil.Context(t)
	var returns, closes []chan error
	for _, i := range []int{0, 2} {
		returned, closed := closeDuring(t, ranks[i], 4<<10, func(buf []byte) error {
			out := make([][]byte, len(ranks))
			out[2-i] = buf
			_, err := group.AllToAll(ctx, ranks[i].Group, out)
			return err
		})
		returns, closes = append(returns, returned), append(closes, closed)
	}
	together(t, []rank{ranks[1], ranks[3]}, func(ctx context.Context, _ int, r rank) error {
		_, err := group.AllToAll(ctx, r.Group, make([][]byte, len(ranks)))
		return err
	})
	for i := range returns {
		require.ErrorContains(t, wait.Receive(t, testutil.Patience, returns[i]), "region is closed")
		require.NoError(t, wait.Receive(t, testutil.Patience, closes[i]))
	}
}

// Both sends are refused, so each rank would wait in its receive.
func TestADetachedSendFromAClosingRegionFailsTheGroup(t *testing.T) {
	ranks, ctx := newJob(t, 2), testutil.Context(t)
	returned, held, start := make(chan error, len(ranks)), make(chan struct{}), make(chan struct{})
	var closes []chan error
	for _, r := range ranks {
		region, buf := alloc(t, r, 64)
		go func() { returned <- r.SwapDetached(ctx, buf, func() { held <- struct{}{}; <-start }) }()
		wait.Receive(t, testutil.Patience, held)
		closes = append(closes, beginClose(t, r, region))
	}
	close(start)
	for _, closed := range closes {
		err := wait.Receive(t, testutil.Patience, returned)
		require.ErrorIs(t, err, group.ErrMismatch)
		require.ErrorContains(t, err, "region is closed")
		require.NoError(t, wait.Receive(t, testutil.Patience, closed))
	}
}
