package proto

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil/property"
	"github.com/tagwire/tagwire/proto/wire"
)

var (
	shmLane = LaneCaps{Lend: true, LendMapped: true, Caps: hwio.Caps{
		Transport: "shm", MaxPayload: 64 << 10, Latency: 100, Overhead: 15, Bandwidth: 10 << 30,
	}}
	readerLane = LaneCaps{Reader: true, Caps: shmLane.Caps}
	tcpLane    = LaneCaps{Caps: hwio.Caps{
		Transport: "tcp", MaxPayload: 256 << 10, Latency: 5000, Overhead: 3000, Bandwidth: 4e9,
	}}
	rcLane = LaneCaps{RDMA: true, Signal: true, Requires: hwio.Registrable, Caps: hwio.Caps{
		Transport: "rc", MaxPayload: 32 << 10, Latency: 1500, Overhead: 100, Bandwidth: 12e9,
	}}
)

func lanesAt(bandwidths ...float64) []LaneCaps {
	lanes := slices.Repeat([]LaneCaps{tcpLane}, len(bandwidths))
	for i, bandwidth := range bandwidths {
		lanes[i].Bandwidth = bandwidth
	}
	return lanes
}

func drawLanes(t *rapid.T) []LaneCaps {
	base := rapid.SampledFrom([]LaneCaps{shmLane, tcpLane, rcLane}).Draw(t, "transport")
	base.Latency = time.Duration(rapid.IntRange(0, 100_000).Draw(t, "latency"))
	base.Lend = base.Lend && rapid.Bool().Draw(t, "lend")
	lanes := slices.Repeat([]LaneCaps{base}, rapid.IntRange(1, wire.MaxLanes).Draw(t, "lanes"))
	for i := range lanes {
		lanes[i].Reader = i > 0 && base.LendMapped && rapid.Bool().Draw(t, "reader")
		lanes[i].Signal = base.RDMA && rapid.Bool().Draw(t, "signal")
		lanes[i].Bandwidth = rapid.SampledFrom([]float64{4e9, 1e9, 1.25e9, 3e9, 25e9, 0, math.NaN(), math.Inf(1)}).Draw(t, "bandwidth")
	}
	return lanes
}

func drawSize(t *rapid.T) int {
	return rapid.OneOf(rapid.IntRange(0, 1<<21), rapid.IntRange(0, 1<<40)).Draw(t, "size")
}

func TestPlanPut(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		size  int
		lanes []LaneCaps
		want  []Share
	}{
		"empty":        {0, lanesAt(1e9, 2e9), []Share{{0, 7, 0}}},
		"small":        {2*minShare - 1, lanesAt(1e9, 1e9), []Share{{0, 7, 2*minShare - 1}}},
		"fastest":      {1, lanesAt(1e9, 2e9), []Share{{1, 7, 1}}},
		"just split":   {2 * minShare, lanesAt(1e9, 1e9, 1e9), []Share{{0, 7, minShare}, {1, 7 + minShare, minShare}}},
		"by bandwidth": {4 * mib, lanesAt(1e9, 3e9), []Share{{0, 7, mib}, {1, 7 + mib, 3 * mib}}},
		"slow lane":    {64 * mib, lanesAt(5e9, 1e9), []Share{{0, 7, 64 * mib}}},
		"reader":       {64 * mib, []LaneCaps{shmLane, readerLane}, []Share{{0, 7, 64 * mib}}},
	} {
		assert.Equal(t, c.want, PlanPut(nil, 7, c.size, c.lanes), name)
	}
}

func TestPlanPutCoversEveryByteOnce(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		lanes, offset, size := drawLanes(t), drawSize(t), drawSize(t)+1
		shares := PlanPut([]Share{{Lane: -1}}, offset, size, lanes)
		next := offset
		for i, s := range shares[1:] {
			require.Greater(t, s.Lane, shares[i].Lane)
			require.False(t, lanes[s.Lane].Reader)
			require.Equal(t, next, s.Offset)
			require.GreaterOrEqual(t, s.Len, min(size, minShare-shareAlignment))
			next += s.Len
		}
		require.Equal(t, offset+size, next)
	})
}

func TestPlanPutDoesNotAllocate(t *testing.T) {
	shares, lanes := make([]Share, 0, wire.MaxLanes), lanesAt(1e9, 2e9, 3e9)
	assert.Zero(t, testing.AllocsPerRun(10, func() { PlanPut(shares, 0, 1<<24, lanes) }))
}

func TestFenced(t *testing.T) {
	mute := rcLane
	mute.Signal = false
	lanes, first, both := []LaneCaps{rcLane, mute}, []Share{{Lane: 0}}, []Share{{Lane: 0}, {Lane: 1}}
	assert.True(t, Fenced(both, lanes, false, false), "frames need no signal")
	assert.True(t, Fenced(first, lanes, true, false), "an idle lane does not count")
	assert.False(t, Fenced(both, lanes, true, false))
	assert.False(t, Fenced(first, lanes, false, true))
}

func TestReaders(t *testing.T) {
	lanes := []LaneCaps{shmLane, readerLane, shmLane, readerLane}
	assert.Equal(t, 1, Readers(0, false, lanes))
	assert.Equal(t, 1, Readers(2*minReaderShare-1, false, lanes))
	assert.Equal(t, 2, Readers(2*minReaderShare, false, lanes))
	assert.Equal(t, 2, Readers(2*minMappedReaderShare, true, lanes))
	assert.Equal(t, 3, Readers(1<<30, true, lanes))
	assert.Equal(t, 1, Readers(1<<30, true, lanes[:1]))
}
