package turn

import (
	"runtime"
	"sync/atomic"
)

// Group is the CQs from which a result may come, and so the ones that its
// waiter polls. It is empty for a private CQ. It is safe from any goroutine.
type Group struct {
	cqs []*CQ

	spinning atomic.Bool // one waiter spins at a time
	pacer    pacer       // that waiter's
}

// Poll polls each CQ whose turn is free, and reports whether any had work.
func (g *Group) Poll() (worked bool) {
	for _, cq := range g.cqs {
		if cq.tryTurn() {
			worked = cq.Poll() || worked
			cq.Leave()
		}
	}
	return worked
}

// Subscribe keeps the CQs polled, promptly, on behalf of a channel, until
// Unsubscribe.
func (g *Group) Subscribe() { g.subscribe(false) }

// Unsubscribe undoes one Subscribe.
func (g *Group) Unsubscribe() {
	for _, cq := range g.cqs {
		cq.duty.demand.Add(-1)
	}
}

// Fed tells the poller that it has sent on a channel, and should let the
// receiver run.
func (g *Group) Fed() {
	for _, cq := range g.cqs {
		d := &cq.duty
		if !d.woke.Load() {
			d.woke.Store(true)
		}
		d.endStreak()
		if d.demand.Load() > 0 {
			cq.callFeeder()
		}
	}
}

// subscribe calls the feeder. Spent tells it that spinning was just tried.
func (g *Group) subscribe(spent bool) {
	for _, cq := range g.cqs {
		d := &cq.duty
		d.demand.Add(1)
		d.endStreak()
		if spent != d.spent.Load() {
			d.spent.Store(spent)
		}
		cq.callFeeder()
	}
}

// addReady counts goroutines that have been woken but have yet to run.
func (g *Group) addReady(n int32) {
	for _, cq := range g.cqs {
		cq.duty.ready.Add(n)
	}
}

// othersReady reports whether spinning would hold up a goroutine that has been
// woken. It yields to those that channels have woken, which cannot be counted.
func (g *Group) othersReady() bool {
	for _, cq := range g.cqs {
		d := &cq.duty
		if d.ready.Load() > 0 {
			return true
		}
		if d.woke.Load() && d.woke.Swap(false) {
			runtime.Gosched()
		}
	}
	return false
}

// spinResult is how a spin ended.
type spinResult uint8

const (
	spinWon      spinResult = iota
	spinSpent               // nothing is happening
	spinDeferred            // others are busy, and better placed to poll
)

// spin polls until one of signals is resolved, for as long as that pays.
func (g *Group) spin(signals ...*signal) spinResult {
	if g.othersReady() || !g.spinning.CompareAndSwap(false, true) {
		return spinDeferred
	}
	result := g.pollUntil(signals)
	g.spinning.Store(false)
	return result
}

func (g *Group) pollUntil(signals []*signal) spinResult {
	g.pacer.begin()
	for busy := false; ; {
		busy = g.Poll() || busy
		if firstResolved(signals) >= 0 {
			g.pacer.won()
			g.extendStreak()
			return spinWon
		}
		if g.othersReady() {
			return spinDeferred
		}
		if !g.pacer.again(true) {
			if busy {
				return spinDeferred
			}
			g.pacer.lost()
			return spinSpent
		}
	}
}

func (g *Group) extendStreak() {
	for _, cq := range g.cqs {
		if d := &cq.duty; d.streak.Load() < streakLimit {
			d.streak.Add(1)
		}
	}
}
