package sizepool

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCapacityIsTheNextPowerOfTwo(t *testing.T) {
	for n, want := range map[int]int{0: 64, 1: 64, 64: 64, 65: 128, 4096: 4096, 4097: 8192, 1 << 30: 1 << 30} {
		require.Equal(t, want, Capacity(n), "for %d bytes", n)
	}
}

func TestAValueComesBackOnlyForItsOwnClass(t *testing.T) {
	var pool Pool[int]
	capacity := 128
	for _, n := range []int{65, 128} {
		var got *int
		for try := 0; got == nil && try < 100; try++ { // a sync.Pool may drop it
			pool.Put(&capacity, capacity)
			require.Nil(t, pool.Get(64))
			require.Nil(t, pool.Get(129))
			got = pool.Get(n)
		}
		require.Same(t, &capacity, got)
	}
}
