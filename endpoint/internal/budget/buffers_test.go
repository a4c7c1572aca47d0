package budget

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/internal/testutil/property"
)

const testShare = 8 << 20

func accounts(n int) (*Buffers, []*Account) {
	b, class := &Buffers{size: testShare}, new(Class)
	all := make([]*Account, n)
	for i := range all {
		all[i] = &Account{Buffers: b, Class: class}
	}
	return b, all
}

func TestPeersThatWaitTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, peers := accounts(3)
		var all []*Reservation
		granted := make(chan int, 6)
		for i := range cap(granted) {
			r, now := peers[i/2].Reserve(2*testShare, func() { granted <- i })
			require.Equal(t, i == 0, now)
			all = append(all, r)
		}
		all[0].Release()
		var order []int
		for range len(all) - 1 {
			i := <-granted
			order = append(order, i/2)
			all[i].Release()
		}
		require.Equal(t, []int{0, 1, 2, 1, 2}, order)
	})
}

func TestOnlyOneOfThoseThatInsistGetsAnOverdraft(t *testing.T) {
	b, peers := accounts(4)
	var all []*Reservation
	for _, peer := range peers {
		r, _ := peer.Reserve(2*testShare, func() {})
		all = append(all, r)
	}
	for _, r := range all {
		r.Insist()
	}
	require.Equal(t, 4*testShare, b.Used())
}

func TestBuffersStayBoundedAndEveryoneIsServed(t *testing.T) {
	const largest = 2 * testShare
	property.Check(t, func(t *rapid.T) {
		b, peers := accounts(4)
		var open []*Reservation
		for range rapid.IntRange(0, 60).Draw(t, "steps") {
			if len(open) == 0 || rapid.Bool().Draw(t, "reserve") {
				size := rapid.SampledFrom([]int{0, smallBuffer, 1 << 20, testShare / 2, largest}).Draw(t, "size")
				r, _ := rapid.SampledFrom(peers).Draw(t, "peer").Reserve(size, func() {})
				open = append(open, r)
			} else {
				i := rapid.IntRange(0, len(open)-1).Draw(t, "release")
				open[i].Release()
				open = slices.Delete(open, i, i+1)
			}
			require.LessOrEqual(t, b.Used(), testShare+largest+len(peers)*smallBuffer)
		}
		for len(open) > 0 {
			i := slices.IndexFunc(open, func(r *Reservation) bool { return r.state == active })
			require.NotEqual(t, -1, i, "all of them wait")
			open[i].Release()
			open = slices.Delete(open, i, i+1)
		}
		require.Zero(t, b.Used())
	})
}
