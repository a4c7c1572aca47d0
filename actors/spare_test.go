package actors

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/internal/testutil/wait"
)

func TestTheSpareProcessorIsOccupiedOnlyWhileWakesAreFrequent(t *testing.T) {
	if !host.oneSpare {
		t.Skip("the process does not have two processors")
	}
	p := spawn(t, newPool(t, PoolOptions{}), nil)
	cq := p.CQ()
	occupies := func() (occupied bool) {
		cq.pollers.wakes.Add(occupyAfter)
		cq.occupySpareIfDue()
		return spareOccupied.Load()
	}
	p.do(func() {
		cq.wakesSeenAt = monotonic() - 2*occupyWithin
		require.False(t, occupies())
		wait.Until(t, patience, "it is occupied", func() bool {
			cq.wakesSeenAt = monotonic()
			return occupies()
		})
	})
	givenUp := func() bool { return !spareOccupied.Load() }
	wait.Until(t, patience, "it is given up", givenUp)

	p.do(func() {
		wait.Until(t, patience, "rarer wakes count beside large copies", func() bool {
			cq.wakesSeenAt, cq.movedBulk = monotonic()-2*occupyWithin, true
			return occupies()
		})
	})
	wait.Until(t, patience, "it is given up", givenUp)
}
