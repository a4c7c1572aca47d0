package actors

import (
	"slices"
	"sync/atomic"
	"time"
)

// The reader of a channel can stand in for the channel poller while it awaits the answer to a
// message. Any other work of its own waits too, so that lasts only for instantAnswer, or while the
// peer has this core. But a reader that took its last message at once has little to put off, and
// waits longer.
const (
	// instantAnswer is how long a running peer takes to answer a small message in memory.
	instantAnswer = 2 * time.Microsecond
	// A reader is quick if it takes its message within instantAnswer, or within quickOnSocket where
	// its Send is a system call. It then waits for maxSpin.
	quickOnSocket = 10 * time.Microsecond
	// Each answerBytes of a message add a microsecond to that wait, up to maxAnswer, and a quarter
	// of one to what is quick. Beside a longer wait, a sleep costs little.
	answerBytes = 2 << 10
	maxAnswer   = 4 * maxSpin
	// After promptRun answers in a row have come in time, a late one gets maxSpin more. Its peer
	// has probably been interrupted, and calling the channel poller would interrupt it again.
	promptRun = 16
)

// Answer is what one reader expects next. It is safe from any goroutine, and a lost update only
// mistimes a wait.
type Answer struct {
	patience   atomic.Int64 // a time.Duration: how long the next wait may last past instantAnswer
	quickUntil atomic.Int64 // by monotonic; 0 unless the reader is being timed
	instant    atomic.Bool  // the last one needed no patience, so the clock is not worth reading
	inTime     int          // answers in a row; the group's spinner owns it
}

// Expect comes as the reader is given a message of that size, and reports whether one like
// it is worth a wait.
func (a *Answer) Expect(size int, socket bool) bool {
	copying := time.Duration(size/answerBytes) * time.Microsecond
	if maxSpin+copying > maxAnswer {
		return false
	}
	if !a.instant.Load() {
		quick := instantAnswer
		if socket {
			quick = quickOnSocket
		}
		a.patience.Store(int64(maxSpin + copying))
		a.quickUntil.Store(int64(monotonic() + quick + copying/4))
	}
	return true
}

// Taken comes at the first sign that the reader has that message.
func (a *Answer) Taken() {
	if a.quickUntil.Load() != 0 && int64(monotonic()) > a.quickUntil.Swap(0) {
		a.patience.Store(0)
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
	start, shared := monotonic(), g.sharesCore.Load() || host.oneCore
	instant := !shared && g.pollTill(start+instantAnswer, over)
	if instant != a.instant.Load() {
		a.instant.Store(instant)
	}
	if instant || g.yieldFor(over) || g.pollAloneTill(start+instantAnswer+time.Duration(a.patience.Load()), over) {
		a.inTime++
		return
	}
	if a.inTime >= promptRun {
		g.pollAloneTill(monotonic()+maxSpin, over)
	}
	a.inTime = 0
}

// pollAloneTill is pollTill, but gives up if a goroutine waits for a processor. To yield it could
// keep the reader from its other work for whole time slices.
func (g *Group) pollAloneTill(end time.Duration, over func() bool) bool {
	for now := monotonic(); now < end; now = monotonic() {
		if g.pollTill(min(now+maxOfferGap, end), over) {
			return true
		}
		if goroutinesWait() {
			break
		}
	}
	return false
}

// othersWoken reports whether goroutines that the group has woken may be waiting to run.
func (g *Group) othersWoken() bool {
	return slices.ContainsFunc(g.cqs, func(cq *CQ) bool { return cq.OthersReady() || cq.pollers.woke.Load() })
}
