package actors

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// enterQuiet takes a turn that Leave would give up without a fence.
func enterQuiet(t *testing.T, cq *CQ) {
	for start := monotonic(); monotonic()-start < patience; {
		if !cq.Enter() {
			continue
		}
		if cq.Poll(); cq.asleep { // as when a source has had work
			cq.asleep = false
			cq.hw.Interrupt()
		}
		if cq.quiet > quietTurns {
			return
		}
		cq.Leave()
	}
	t.Fatal("the CQ never became quiet")
}

func TestMailThatSlipsPastAnUnfencedLeaveStillRuns(t *testing.T) {
	p := spawn(t, newPool(t, PoolOptions{}), nil)
	for i := range 20 {
		enterQuiet(t, p.CQ())
		p.Tell(i)
		p.CQ().turn.releaseUnfenced() // with no second look
		wait.Until(t, patience, "it runs", func() bool { return len(p.others) > 0 })
		require.Equal(t, i, <-p.others)
	}
}

func TestMailBringsTheFenceBack(t *testing.T) {
	p := spawn(t, newPool(t, PoolOptions{}), nil)
	enterQuiet(t, p.CQ())
	quiet := make(chan uint, 1)
	p.Tell(func() { quiet <- p.CQ().quiet })
	p.CQ().Leave()
	require.Zero(t, <-quiet)
}

func TestAnUnfencedReleaseHandsOverTheHoldersWrites(t *testing.T) {
	const holders, turns = 4, 20_000
	var turn turnLock
	var count int
	var all sync.WaitGroup
	for range holders {
		all.Go(func() {
			for range turns {
				for !turn.take() {
					yieldAll()
				}
				count++
				turn.releaseUnfenced()
			}
		})
	}
	all.Wait()
	require.Equal(t, holders*turns, count)
}
