package actors

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/internal/backoff"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

func needSpare(t *testing.T) {
	if !host.oneSpare {
		t.Skip("the process does not have two processors")
	}
}

func TestTheSpareProcessorIsOccupiedOnlyWhileWakesAreFrequent(t *testing.T) {
	needSpare(t)
	p := spawn(t, newPool(t, PoolOptions{}), nil)
	cq := p.CQ()
	occupies := func() (occupied bool) {
		cq.pollers.wakes.Add(occupyAfter)
		cq.occupySpareIfDue()
		return spare.occupied.Load()
	}
	p.do(func() {
		cq.wakesSeenAt = monotonic() - 2*occupyWithin
		require.False(t, occupies())
		wait.Until(t, patience, "it is occupied", func() bool {
			cq.wakesSeenAt = monotonic()
			return occupies()
		})
	})
	givenUp := func() bool { return !spare.occupied.Load() }
	wait.Until(t, patience, "it is given up", givenUp)

	p.do(func() {
		wait.Until(t, patience, "rarer wakes count beside large copies", func() bool {
			cq.wakesSeenAt, cq.movedBulk = monotonic()-2*occupyWithin, true
			return occupies()
		})
	})
	wait.Until(t, patience, "it is given up", givenUp)
}

func TestAnOccupationThatStopsTheWakesPutsOffTheNext(t *testing.T) {
	needSpare(t)
	p := spawn(t, newPool(t, PoolOptions{}), nil)
	cq := p.CQ()
	occupy := func(wakesInAYield uint32) {
		wait.Until(t, patience, "it is free", func() bool { return !spare.occupied.Swap(true) })
		spare.pauses = backoff.Skipper{}
		cq.occupySpare(wakeGap, func() {
			cq.pollers.wakes.Add(wakesInAYield)
			time.Sleep(maxOccupation)
		})
	}
	p.do(func() {
		occupy(1)
		require.False(t, spare.pauses.Skipping())

		occupy(0)
		require.True(t, spare.pauses.Skipping())
		cq.wakesSeenAt = monotonic() + patience // however slow the test, these wakes are frequent
		cq.pollers.wakes.Add(occupyAfter)
		cq.occupySpareIfDue()
		require.False(t, spare.occupied.Load())
		require.False(t, spare.pauses.Skipping(), "the chance was counted")
	})
}
