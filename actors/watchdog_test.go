package actors

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestNapsGrowOnlyWhileAWaitingCallerIsAllThatNeedsTheCQ(t *testing.T) {
	var w watchdog
	w.init(func() {})
	nap := func() time.Duration { return time.Duration(w.nap.Load()) }
	grow := func() {
		for range 10 {
			w.pace(true)
		}
		require.Equal(t, maxNap, nap())
	}

	grow()
	w.pace(false)
	require.Equal(t, minNap, nap())

	grow()
	w.hurry()
	require.Equal(t, minNap, nap())
	for range 3 {
		w.pace(true)
		require.Equal(t, minNap, nap(), "the work may still be running")
	}
}

func TestCallersThatLeaveAWaiterToTheWatchdogAreNotCountedOnForAWhile(t *testing.T) {
	pool := newPool(t, PoolOptions{Clock: realClock{}}) // so that only the test polls
	d := newPorts(t, pool, 1)[0]
	cq := d.CQ()
	g, pollers := cq.Group(), &cq.pollers
	g.Subscribe()
	countedOnAfterRescue := func(result func()) bool {
		g.extendStreak(streakLimit)
		d.arrive(result)
		cq.rescue()
		g.extendStreak(streakLimit)
		return !cq.wantsChannelPoller()
	}

	require.True(t, countedOnAfterRescue(func() {}), "nobody was waiting for that")
	before := monotonic()
	require.True(t, countedOnAfterRescue(g.Fed), "once is no pattern")
	countedOn := countedOnAfterRescue(g.Fed)
	require.True(t, !countedOn || monotonic()-before >= waryFor)

	pollers.watchdog.waryUntil.Store(1)
	require.False(t, cq.wantsChannelPoller(), "the time is over")
}

func TestOnlyRescuesThatRecurMakeTheWatchdogWary(t *testing.T) {
	var w watchdog
	now := time.Hour
	for _, step := range []struct {
		after time.Duration
		wary  bool
	}{{0, false}, {2 * waryFor, false}, {minNap, true}, {waryFor + minNap, true}} {
		now += step.after
		w.noteRescue(now)
		require.Equal(t, step.wary, w.waryUntil.Load() > int64(now), "after %v", step.after)
	}
}
