package actors

import "runtime"

// maxBusyPolls bounds the polls of one spin that find other work. A longer wait
// goes on where its context is watched.
const maxBusyPolls = 64

// spinResult is how a spin ended.
type spinResult uint8

const (
	spinWon      spinResult = iota
	spinSpent               // nothing is happening
	spinDeferred            // others are busy, and better placed to poll
)

// spin polls until one of signals is resolved, for as long as that pays. The channel poller
// steps aside for it, so it brings the channel poller back for whoever else is waiting.
func (g *Group) spin(signals ...*signal) spinResult {
	result := spinDeferred
	if !g.othersReady() && g.spinning.CompareAndSwap(false, true) {
		result = g.pollUntil(signals)
		g.spinning.Store(false)
	}
	if result != spinWon {
		g.leaveToDriver(result == spinSpent)
	}
	g.recallChannelPoller()
	return result
}

// leaveToDriver ends the callers' streak. Spent says that spinning was just tried.
func (g *Group) leaveToDriver(spent bool) {
	for _, cq := range g.cqs {
		d := &cq.pollers
		if d.endStreak(); spent != d.spent.Load() {
			d.spent.Store(spent)
		}
	}
}

func (g *Group) pollUntil(signals []*signal) spinResult {
	g.pacer.offerFirst()
	g.pacer.begin()
	for busy := 0; g.pacer.affordsPoll(); {
		worked := g.Poll()
		if firstResolved(signals) >= 0 {
			g.pacer.won()
			g.extendStreak(1)
			g.noteSharedCore(g.pacer.yielded || host.oneCore)
			return spinWon
		}
		switch {
		case g.othersReady() || busy == maxBusyPolls:
			g.pacer.deferred()
			return spinDeferred
		case worked:
			busy++
			g.pacer.won()
			g.pacer.begin()
		case !g.pacer.again():
			g.pacer.lost()
			return spinSpent
		}
	}
	g.pacer.lost()
	return spinSpent
}

func (g *Group) noteSharedCore(shared bool) {
	if shared != g.sharesCore.Load() {
		g.sharesCore.Store(shared)
	}
}

// othersReady reports whether spinning would hold up a goroutine that has been
// woken. It yields to those that channels have woken, which cannot be counted.
func (g *Group) othersReady() bool {
	for _, cq := range g.cqs {
		d := &cq.pollers
		if d.ready.Load() > 0 || d.several.Load() && d.channelPoller.on.Load() {
			return true
		}
		if d.woke.Load() && d.woke.Swap(false) {
			runtime.Gosched()
		}
	}
	return false
}

func (g *Group) extendStreak(n int32) {
	for _, cq := range g.cqs {
		if d := &cq.pollers; d.streak.Load() < streakLimit {
			d.streak.Add(n)
		}
	}
}

func (g *Group) recallChannelPoller() {
	for _, cq := range g.cqs {
		cq.callChannelPollerIfWanted()
	}
}
