package memh

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil/property"
)

func TestHoldFindsExactlyTheSlicesInRegions(t *testing.T) {
	arena := make([]byte, 200)
	property.Check(t, func(t *rapid.T) {
		table := NewTable(nil)
		var regions []*Region
		draw := func(t *rapid.T) []byte {
			start := rapid.IntRange(0, 170).Draw(t, "start")
			return arena[start : start+rapid.IntRange(0, 30).Draw(t, "length")]
		}
		within := func(buf, outer []byte) bool {
			a, b := spanOf(buf), spanOf(outer)
			return len(buf) > 0 && b.start <= a.start && a.end <= b.end
		}
		t.Repeat(map[string]func(*rapid.T){
			"register": func(t *rapid.T) {
				for range 3 {
					r, err := table.Register(draw(t), hwio.Local)
					require.NoError(t, err)
					regions = append(regions, r)
				}
			},
			"close": func(t *rapid.T) {
				if len(regions) == 0 {
					t.Skip("no regions")
				}
				i := rapid.IntRange(0, len(regions)-1).Draw(t, "index")
				require.NoError(t, regions[i].Close())
				regions = slices.Delete(regions, i, i+1)
			},
			"": func(t *rapid.T) {
				buf := draw(t)
				h := table.Hold(buf)
				defer h.Release()
				require.Equal(t, spanOf(buf), spanOf(h.Bytes))
				require.Equal(t, slices.ContainsFunc(regions, func(r *Region) bool { return within(buf, r.Bytes()) }), h.block != nil)
				require.True(t, h.block == nil || within(buf, h.block.memory.Bytes))
			},
		})
		require.NoError(t, table.Close())
	})
}

func TestPlainAndZeroHolds(t *testing.T) {
	buf := []byte("abc")
	h := newTable(t).Hold(buf)
	assert.Equal(t, hwio.Memory{Bytes: buf, Kind: hwio.Host, Flags: hwio.Registrable}, h.Memory)
	require.NoError(t, h.CopyIn(1, []byte("x")))
	got := make([]byte, 2)
	require.NoError(t, h.CopyOut(got, 1))
	assert.Equal(t, "xc", string(got))

	var zero BufferRef
	assert.NoError(t, zero.CopyIn(0, nil))
	assert.Error(t, zero.CopyOut(got, 0))
	zero.Release()
}

func TestHoldsDoNotAllocate(t *testing.T) {
	table, plain := newTable(t), make([]byte, 8)
	r := alloc(t, table, 64, hwio.ReadOnly)
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		a, b := table.Hold(plain), table.Hold(r.Bytes()[8:])
		c, _ := table.HoldRegion(r, 0, 8)
		d, _ := table.Resolve(r.Key().ID(), 0, 8, hwio.ReadOnly)
		for _, h := range [...]BufferRef{a, b, c, d} {
			h.Release()
		}
	}))
}

func BenchmarkHold(b *testing.B) {
	for _, regions := range []int{0, 1, 100_000} {
		table, arena := newTable(b), make([]byte, 64*(regions+2))
		for i := range regions {
			register(b, table, arena[64*(i+1):][:32], hwio.Local)
		}
		middle := arena[64*(regions/2+1):]
		run := func(name string, buf []byte) {
			b.Run(fmt.Sprintf("regions=%d/%s", regions, name), func(b *testing.B) {
				for b.Loop() {
					h := table.Hold(buf)
					h.Release()
				}
			})
		}
		run("plain", middle[40:48])
		if regions > 0 {
			run("region", middle[:8])
		}
	}
}

func BenchmarkResolve(b *testing.B) {
	table := newTable(b)
	k := alloc(b, table, 4096, hwio.ReadWrite).Key()
	for b.Loop() {
		if err := try(table, k, 0, 8, hwio.ReadWrite); err != nil {
			b.Fatal(err)
		}
	}
}
