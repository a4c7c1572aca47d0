package actors

import (
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

// The reader of a channel can stand in for the channel poller while it awaits the answer to a
// message. It may have other work, so it waits only as long as a running peer usually takes. But
// one that took its last message in less than that has little to put off, and waits for maxSpin.
const (
	// A running peer answers a small message within memoryAnswer, or through a socket within
	// socketAnswer. Each answerBytes of a large one add a microsecond.
	memoryAnswer = 2 * time.Microsecond
	socketAnswer = 20 * time.Microsecond
	answerBytes  = 2 << 10
	// maxAnswer is the longest usual wait. Beside that, a sleep costs little.
	maxAnswer = 4 * maxSpin
	// After promptRun answers in a row have come in time, a late one gets maxSpin more. Its peer
	// has probably been interrupted, and calling the channel poller would interrupt it again.
	promptRun = 16
)

// Answer is what one reader expects next. It is safe from any goroutine, and a lost update only
// mistimes a wait.
type Answer struct {
	window  atomic.Int64 // a time.Duration: how long the next wait may last
	givenAt atomic.Int64 // by monotonic; 0 unless the reader is being timed
	instant atomic.Bool  // the last one came within memoryAnswer, so the clock is not worth reading
	inTime  int          // answers in a row; the group's spinner owns it
}

// Expect comes as the reader is given a message of that size, and reports whether one like
// it is worth a wait.
func (a *Answer) Expect(size int, socket bool) bool {
	usual := memoryAnswer
	if socket {
		usual = socketAnswer
	}
	if usual += time.Duration(size/answerBytes) * time.Microsecond; usual > maxAnswer {
		return false
	}
	if a.window.Load() != int64(usual) {
		a.window.Store(int64(usual))
	}
	if !a.instant.Load() {
		a.givenAt.Store(int64(monotonic()))
	}
	return true
}

// Taken comes at the first sign that the reader has that message.
func (a *Answer) Taken() {
	if a.givenAt.Load() == 0 {
		return
	}
	if usual := a.window.Load(); int64(monotonic())-a.givenAt.Swap(0) < usual {
		a.window.Store(max(usual, int64(maxSpin)))
	}
}

// AwaitAnswer polls for the answer to a message that has just left, and reports whether the
// reader is satisfied.
func (g *Group) AwaitAnswer(a *Answer, satisfied func() bool) (won bool) {
	if len(g.cqs) > 0 && !g.othersReady() && g.spinning.CompareAndSwap(false, true) {
		g.pollForAnswer(a, func() bool { return satisfied() || g.othersWoken() })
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

func (g *Group) pollForAnswer(a *Answer, over func() bool) {
	start, window := monotonic(), time.Duration(a.window.Load())
	shared := g.sharesCore.Load() || host.oneCore
	instant := !shared && g.pollTill(start+memoryAnswer, over)
	if instant != a.instant.Load() {
		a.instant.Store(instant)
	}
	if instant || g.yieldFor(over) || g.offerTill(start+window, over) {
		a.inTime++
		return
	}
	if a.inTime >= promptRun {
		g.offerTill(monotonic()+maxSpin, over)
	}
	a.inTime = 0
}

// offerTill is pollTill for a wait so long that it must offer its processor.
func (g *Group) offerTill(end time.Duration, over func() bool) bool {
	for now := monotonic(); now < end; now = monotonic() {
		if goroutinesWait() {
			runtime.Gosched()
		}
		if g.pollTill(min(now+maxOfferGap, end), over) {
			return true
		}
	}
	return false
}

// othersWoken reports whether goroutines that the group has woken may be waiting to run.
func (g *Group) othersWoken() bool {
	return slices.ContainsFunc(g.cqs, func(cq *CQ) bool { return cq.OthersReady() || cq.pollers.woke.Load() })
}
