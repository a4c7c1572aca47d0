package actors

import "sync/atomic"

// Group is the CQs from which a result may come, and so the ones that its
// waiter polls. It is empty for a private CQ. It is safe from any goroutine.
type Group struct {
	cqs []*CQ

	spinning   atomic.Bool // one waiter spins at a time
	pacer      pacer       // that waiter's
	sharesCore atomic.Bool // the last result came by yielding the thread, or there is one core
	relay      relay
	lateWatch  lateWatch
}

// Poll polls each CQ whose turn is free, and reports whether any had work.
func (g *Group) Poll() (worked bool) {
	for _, cq := range g.cqs {
		if cq.tryTurn() {
			cq.takes.sparse = false
			held := cq.holdWakes()
			worked = cq.Poll() || worked
			cq.leaveAfterPoll(held)
		}
	}
	return worked
}

// PollAll is Poll, but waits for the turns that are taken.
func (g *Group) PollAll() {
	for _, cq := range g.cqs {
		for !cq.contend() {
			yieldAll()
		}
		cq.Poll()
		cq.Leave()
	}
}

// Attend keeps the CQs from going unpolled for more than a millisecond or two, from
// now on. It is for work that may come or go on while no caller waits for it.
func (g *Group) Attend() {
	for _, cq := range g.cqs {
		cq.pollers.watchdog.hurry()
	}
}

// Subscribe keeps the CQs polled, promptly, on behalf of a channel or a parked
// goroutine, until Unsubscribe.
func (g *Group) Subscribe() {
	for _, cq := range g.cqs {
		cq.pollers.demand.Add(1)
		cq.pollers.endStreak()
		cq.callChannelPollerIfWanted()
	}
}

// Unsubscribe undoes one Subscribe.
func (g *Group) Unsubscribe() {
	for _, cq := range g.cqs {
		cq.pollers.demand.Add(-1)
	}
}

// Fed tells the poller that it has sent on a channel, and should let the
// receiver run.
func (g *Group) Fed() {
	for _, cq := range g.cqs {
		d := &cq.pollers
		d.wakes.Add(1)
		if !d.woke.Load() {
			d.woke.Store(true)
		}
		d.endStreak()
		cq.callChannelPollerIfWanted()
	}
}

// Expect counts a goroutine that is being started or woken, and which will call
// Running. Pollers get out of its way until then.
func (g *Group) Expect() {
	for _, cq := range g.cqs {
		d := &cq.pollers
		d.wakes.Add(1)
		if d.ready.Add(1) > 1 && !d.several.Load() {
			d.several.Store(true)
		}
		d.endStreak()
	}
}

// Running undoes one Expect. The last to run brings the channel poller back.
func (g *Group) Running() {
	for _, cq := range g.cqs {
		if cq.pollers.ready.Add(-1) == 0 {
			cq.callChannelPollerIfWanted()
		}
	}
}
