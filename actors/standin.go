package actors

import "time"

// The reader of a channel can poll in the channel poller's place. It then needs no other
// goroutine, and no other core. While it keeps succeeding, the channel poller stays off.

// standInCredit is what each batch adds to the streak.
const standInCredit = 8

// StandIn polls for the next batch of a stream, until the reader is satisfied or a glance
// has passed.
func (g *Group) StandIn(satisfied func() bool) {
	if g.pollTill(monotonic()+glance, satisfied) {
		g.StoodIn()
		return
	}
	g.leaveToDriver(false)
	g.recallChannelPoller()
}

// StoodIn is a successful StandIn, for a reader that has had its batch without a poll.
func (g *Group) StoodIn() { g.extendStreak(standInCredit) }

// yieldFor polls between yields of the thread, while other threads take them briefly.
func (g *Group) yieldFor(over func() bool) (ended bool) {
	yields := startPeerYields()
	for !ended && yields.next(maxSpin) {
		g.Poll()
		ended = over()
	}
	g.noteSharedCore(yields.taken && ended)
	return ended
}

// pollTill polls at least once, however long the goroutine is interrupted.
func (g *Group) pollTill(end time.Duration, satisfied func() bool) bool {
	for {
		if g.Poll(); satisfied() {
			return true
		}
		if monotonic() >= end {
			return false
		}
	}
}
