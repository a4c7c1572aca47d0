package rendezvous

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/race"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/faulty"
	"github.com/tagwire/tagwire/internal/testutil/testmem"
)

// separateBuffers returns buffers of about each bytes, an empty one among them, that have
// size bytes in all.
func separateBuffers(size, each int) [][]byte {
	bufs := [][]byte{nil}
	for ; size > 0; each++ {
		bufs = append(bufs, make([]byte, min(size, each)))
		size -= each
	}
	return bufs
}

func TestAScatteredReceiveFillsItsBuffersInOrder(t *testing.T) {
	t.Parallel()
	eachFabric(t, func(t *testing.T, fabric faulty.Options) {
		for _, scheme := range []tagwire.Scheme{tagwire.SchemeAuto, tagwire.SchemeGet, tagwire.SchemePipeline, tagwire.SchemeFragments} {
			p := newPair(t, fabric, tagwire.WithScheme(scheme), tagwire.WithLanes(2))
			mapped, err := p.sender.worker.Alloc(3*fragment, tagwire.Local)
			require.NoError(t, err)
			copy(mapped.Bytes(), payload())
			for _, data := range [][]byte{nil, payload()[:100], payload()[:70_000], payload()[:3*fragment+1], mapped.Bytes()} {
				for _, each := range []int{7, 100_000} {
					const spare = 10
					bufs := separateBuffers(len(data)+spare, each)
					send := p.sender.SendAsync(p.ctx, 1, data)
					info, err := p.receiver.RecvScatter(p.ctx, tagwire.Exact(1), bufs...)
					require.NoError(t, err)
					require.Equal(t, tagwire.Info{Tag: 1, Len: len(data), From: p.receiver.Endpoint}, info)
					testutil.SameBytes(t, slices.Concat(data, make([]byte, spare)), bytes.Join(bufs, nil))
					p.finish(send)
				}
			}
		}
	})
}

func TestAWorkerAndAClaimScatterToo(t *testing.T) {
	t.Parallel()
	eachFabric(t, func(t *testing.T, fabric faulty.Options) {
		p := newPair(t, fabric)
		for _, size := range []int{100, 2 * fragment} {
			data, bufs := payload()[:size], separateBuffers(size, size/3)
			list := slices.Clone(bufs)
			recv := p.receiver.worker.RecvScatterAsync(p.ctx, tagwire.Any(), list...)
			clear(list)
			p.finish(recv, p.sender.SendGatherAsync(p.ctx, 1, data[:10], data[10:]))
			testutil.SameBytes(t, data, bytes.Join(bufs, nil))

			send := p.sender.SendFramesAsync(p.ctx, 1, data[:10], data[10:])
			claim, err := p.receiver.Claim(p.ctx, tagwire.Any())
			require.NoError(t, err)
			head, body := make([]byte, claim.FrameLens()[0]), make([]byte, claim.FrameLens()[1])
			p.finish(claim.RecvScatterAsync(p.ctx, head, body), send)
			testutil.SameBytes(t, data, slices.Concat(head, body))

			send = p.sender.SendAsync(p.ctx, 1, data)
			info, err := p.receiver.worker.RecvScatter(p.ctx, tagwire.Any(), head, body[1:])
			require.ErrorIs(t, err, tagwire.ErrTruncated)
			require.ErrorContains(t, err, fmt.Sprint("a buffer of ", size-1))
			require.Equal(t, size, info.Len)
			p.finish(send)
		}
	})
}

func TestAScatteredReceiveRefusesADeviceAndConsumesNothing(t *testing.T) {
	p, buffer := newPair(t, tcp), testmem.NewDevice(t).Alloc(t, 8, 0)
	p.receiver.register(t, buffer.Bytes())
	require.NoError(t, p.sender.Send(p.ctx, 1, nil))
	_, err := p.receiver.RecvScatter(p.ctx, tagwire.Any(), make([]byte, 8), buffer.Bytes())
	require.ErrorIs(t, err, tagwire.ErrUnsupported)
	require.ErrorContains(t, err, "piece 1 of a scattered receive")
	p.finish(p.receiver.RecvScatterAsync(p.ctx, tagwire.Any()))
}

func TestALargeScatteredReceiveNeedsNoBufferForTheWhole(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		ctx, data := testutil.Context(t), payload()
		a, b := s.Pair(t, tagwire.WithMaxMessage(1<<20))
		bufs := separateBuffers(len(data), 1<<20)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		require.NoError(t, tagwire.WaitAll(a.SendAsync(ctx, 1, data), b.RecvScatterAsync(ctx, tagwire.Any(), bufs...)))
		runtime.ReadMemStats(&after)
		limit := len(data) / 2
		if race.Enabled { // its pools drop buffers at random, and TCP's then come to a third of data
			limit = len(data)
		}
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(limit))
		testutil.SameBytes(t, data, bytes.Join(bufs, nil))
	})
}
