//go:build amd64 || arm64

package tags

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/race"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/testmem"
)

func TestAMessageOverFourGiBNeedsNoSecondCopy(t *testing.T) {
	if testing.Short() || race.Enabled {
		t.Skip("it copies 4 GiB for each transport")
	}
	const size, window = 4<<30 + 1<<20 + 3, 1 << 20
	// Only the windows at these offsets, where a narrow integer would wrap, have
	// memory of their own. All the others share one.
	marks := []int{0, 2<<30 - window, 2 << 30, 4<<30 - window, 4 << 30, 4<<30 + window}
	from, to := testmem.Aliased(t, size, window, marks...), testmem.Aliased(t, size, window, marks...)
	checked := append([]int{window}, marks...)
	at := func(b []byte, offset int) []byte { return b[offset:min(offset+window, size)] }
	for i, offset := range checked {
		copy(at(from, offset), body(uint64(i), window))
	}

	for _, transport := range testutil.Transports() {
		t.Run(transport, func(t *testing.T) {
			for _, offset := range checked {
				clear(at(to, offset))
			}
			l := newLink(t, testutil.Setup{Transport: transport})
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			recv := l.RecvAsync(l.ctx, tagwire.Any(), to)
			require.NoError(t, l.to.Send(l.ctx, 1, from))
			info, err := recv.Wait()
			runtime.ReadMemStats(&after)

			require.NoError(t, err)
			require.Equal(t, size, info.Len)
			for _, offset := range checked {
				testutil.SameBytes(t, at(from, offset), at(to, offset))
			}
			require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<20))
		})
	}
}
