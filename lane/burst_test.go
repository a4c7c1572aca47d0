package lane

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// sendBlocking starts a blocking send on lane 0, as an endpoint does, and does not poll.
func (r *rig) sendBlocking() (p *tracked, corked bool) {
	l, p := r.lanes[0], newTracked(0)
	r.shared.HostRef.Tell(func() {
		if corked = l.Corks(false); corked {
			l.Cork(&p.Packet)
		} else {
			l.Post(&p.Packet)
		}
	})
	return p, corked
}

// wakeOther counts a goroutine as about to run, until the test ends.
func (r *rig) wakeOther(t *testing.T) {
	r.pool.Group().Expect()
	t.Cleanup(r.pool.Group().Running)
}

func TestABlockingSendWaitsOnlyForGoroutinesThatAreAboutToRun(t *testing.T) {
	r := newRig(t, 1)
	conn := r.conns[0]
	p, _ := r.sendBlocking()
	require.Equal(t, []bool{true}, p.returns)

	r.wakeOther(t)
	for range 5 {
		p, _ = r.sendBlocking()
		require.Empty(t, p.returns, "it has not left")
	}
	r.run()
	require.Equal(t, []bool{true}, p.returns)
	require.Equal(t, []int{1, 5}, conn.batches)
}

func TestABatchOfBlockingSendsLeavesWhenItIsFull(t *testing.T) {
	r := newRig(t, 1)
	r.wakeOther(t)
	for range 3 * (maxCompanions + 1) {
		r.sendBlocking()
	}
	require.Equal(t, slices.Repeat([]int{maxCompanions + 1}, 3), r.conns[0].batches)
}

func TestALaneThatWaitedInVainStopsCorkingForEverLonger(t *testing.T) {
	r := newRig(t, 1)
	r.wakeOther(t)
	for _, alone := range []int{1, 3, 7, 15, 31, 63, maxAloneSends, maxAloneSends} {
		for i := range 1 + alone {
			p, corked := r.sendBlocking()
			require.Equal(t, i == 0, corked, "send %d of %d", i, 1+alone)
			r.run()
			require.Equal(t, []bool{true}, p.returns)
		}
	}
}

func TestARareWaitInVainCostsOnlyOneLoneSend(t *testing.T) {
	r := newRig(t, 1)
	r.wakeOther(t)
	requireCorked := func(want bool) {
		_, corked := r.sendBlocking()
		require.Equal(t, want, corked)
	}
	for range 3 {
		requireCorked(true)
		r.run()
		requireCorked(false)
		for range trustedBatches {
			requireCorked(true)
			requireCorked(true)
			r.run()
		}
	}
}

func TestACorkedSendLeavesThoughTheOneBeforeItWasRevoked(t *testing.T) {
	r := newRig(t, 1)
	r.wakeOther(t)
	l, cq := r.lanes[0], r.shared.HostRef.CQ()
	first, _ := r.sendBlocking()
	r.shared.HostRef.Tell(func() { l.Revoke(&first.Packet, nil) })
	require.Equal(t, []bool{false}, first.returns)

	// A driver may put the lane to sleep without polling it first.
	out := l.out
	r.run()
	l.out.corked, l.out.hopeful = out.corked, out.hopeful
	require.False(t, cq.Step())

	second, corked := r.sendBlocking()
	require.True(t, corked)
	r.run()
	require.Equal(t, []bool{true}, second.returns)
}
