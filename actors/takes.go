package actors

import "time"

// A receiver that is behind its sender never waits, and so wins no streak. The channel poller
// would stay on for whoever else is parked, and take the turn and the messages from under it.
// So streakLimit takes within denseRun count as a streak. A receiver that twice needs over
// sparseRun, and never waits meanwhile, polls too seldom to be counted on. That ends the streak.
const (
	denseRun  = streakLimit * 500 * time.Nanosecond
	sparseRun = 3 * denseRun
)

// takeRun is the takes that have yet to be judged.
type takeRun struct {
	count  int
	since  time.Duration
	sparse bool // so was the run before, and no waiter has polled since
}

// Took counts a result that a caller has had without a wait. It needs the turn.
func (cq *CQ) Took() {
	if cq.pollers.demand.Load() > 0 {
		cq.countTake()
	}
}

func (cq *CQ) countTake() {
	if cq.takes.count++; cq.takes.count < streakLimit {
		return
	}
	now := monotonic()
	run := now - cq.takes.since
	switch {
	case run < denseRun:
		cq.group.extendStreak(streakLimit)
	case run > sparseRun && cq.takes.sparse:
		cq.pollers.endStreak()
		cq.callChannelPollerIfWanted()
	}
	cq.takes = takeRun{since: now, sparse: run > sparseRun}
}
