package memh

import (
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

func TestAClosedRegionsSlicesAreKnownToEveryTable(t *testing.T) {
	table, other := newTable(t), newTable(t)
	r := alloc(t, table, 100, hwio.Local)
	stale := r.Bytes()[10:20]
	var hold HostRef
	require.True(t, other.HoldHost(&hold, stale))
	hold.Release()
	require.NoError(t, r.Close())

	next := alloc(t, table, 100, hwio.Local).Bytes()
	require.Greater(t, spanOf(next).start, spanOf(stale).end)
	require.False(t, Closed(next) || Closed(stale[:0]) || Closed(make([]byte, 1)))
	for _, table := range []*Table{table, other} {
		require.False(t, table.HoldHost(new(HostRef), stale))
		h := table.Hold(stale)
		require.True(t, h.Closed())
		require.ErrorIs(t, h.CopyIn(0, next[:1]), hwio.ErrClosed)
		var set BufferRefSet
		set.Add(table, next)
		set.Add(table, stale)
		require.True(t, set.Closed())
		set.Release()
		_, err := table.Register(stale, hwio.Local)
		require.ErrorIs(t, err, hwio.ErrClosed)
	}
}

func TestAnArenaGoesRoundWithoutDisturbingOpenPlots(t *testing.T) {
	a, random := newArena(64<<20), rand.New(rand.NewPCG(1, 2))
	var open []*plot
	laps, last := 0, 0
	for range 3000 {
		if len(open) == 8 {
			i := random.IntN(len(open))
			for _, b := range [...]byte{open[i].bytes()[0], open[i].bytes()[len(open[i].bytes())-1]} {
				require.EqualValues(t, 1, b)
			}
			require.NoError(t, open[i].free())
			require.True(t, a.stale(open[i].bytes()))
			open = slices.Delete(open, i, i+1)
		}
		p := a.claim(1 + random.IntN(1<<(12+random.IntN(11))))
		require.NotNil(t, p)
		require.Zero(t, p.start%os.Getpagesize())
		for _, q := range open {
			require.True(t, p.end <= q.start || q.end <= p.start)
		}
		if p.start < last {
			laps++
		}
		pages := p.bytes()
		require.NoError(t, occupy(pages))
		require.Zero(t, pages[0])
		pages[0], pages[len(pages)-1] = 1, 1
		open, last = append(open, p), p.end
		require.False(t, a.stale(pages))
	}
	require.InDelta(t, 20, laps, 10)
	require.Nil(t, a.claim(64<<20), "there is no room")
	for _, p := range open {
		require.NoError(t, p.free())
	}
}
