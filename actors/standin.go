package actors

import (
	"slices"
	"time"
)

// The reader of a channel can poll in the channel poller's place. It then needs no other
// goroutine, and no other core. While it keeps succeeding, the channel poller stays off.
const (
	// standInCredit is what each batch adds to the streak.
	standInCredit = 8
	// answerWindow is how long a peer that is running takes to answer a small message.
	answerWindow = 2 * time.Microsecond
	// After promptRun answers in a row within that, a late one gets a full spin. Its peer has
	// probably been interrupted, and calling the channel poller would interrupt it again.
	promptRun = 16
)

// StandIn polls for the next batch of a stream, until the reader is satisfied or a glance
// has passed.
func (g *Group) StandIn(satisfied func() bool) {
	if g.pollFor(glance, satisfied) {
		g.StoodIn()
		return
	}
	g.leaveToDriver(false)
	g.recallChannelPoller()
}

// StoodIn is a successful StandIn, for a reader that has had its batch without a poll.
func (g *Group) StoodIn() { g.extendStreak(standInCredit) }

// AwaitAnswer polls for the answer to a message that has just left, and reports whether the
// reader is satisfied. The reader may have other work, so this lasts only for answerWindow,
// or while the peer has this core.
func (g *Group) AwaitAnswer(satisfied func() bool) (won bool) {
	if !g.othersReady() && g.spinning.CompareAndSwap(false, true) {
		g.pollForAnswer(func() bool { return satisfied() || g.othersWoken() })
		won = satisfied() && !g.othersWoken()
		g.spinning.Store(false)
	}
	if won {
		g.extendStreak(streakLimit)
	} else {
		g.leaveToDriver(false)
	}
	g.recallChannelPoller()
	return won
}

func (g *Group) pollForAnswer(over func() bool) {
	var prompt bool
	if g.sharesCore.Load() || host.oneCore {
		prompt = g.yieldFor(over) || g.pollFor(answerWindow, over)
	} else {
		prompt = g.pollFor(answerWindow, over) || g.yieldFor(over)
	}
	if prompt {
		g.promptAnswers++
		return
	}
	if g.promptAnswers >= promptRun {
		g.pollFor(maxSpin, over)
	}
	g.promptAnswers = 0
}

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

// pollFor polls at least once, however long the goroutine is interrupted.
func (g *Group) pollFor(d time.Duration, satisfied func() bool) bool {
	for start := monotonic(); ; {
		if g.Poll(); satisfied() {
			return true
		}
		if monotonic()-start >= d {
			return false
		}
	}
}

// othersWoken reports whether goroutines that the group has woken may be waiting to run.
func (g *Group) othersWoken() bool {
	return slices.ContainsFunc(g.cqs, func(cq *CQ) bool { return cq.OthersReady() || cq.pollers.woke.Load() })
}
