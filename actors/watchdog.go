package actors

import (
	"sync/atomic"
	"time"
)

// A CQ with no driver checks now and then that callers still poll it. Each check
// wakes a thread, which costs as much as a request. So the nap between checks doubles
// while each finds a caller waiting, on a CQ that has never had work in the background.
const (
	minNap = time.Millisecond
	maxNap = 8 * time.Millisecond
)

// waryFor is how long the channel poller stays on beside any streak, after callers that
// were counted on to poll have stopped, and left a waiter's result to the watchdog. That
// must have happened twice within two such times: once, they may only have been interrupted.
const waryFor = 200 * time.Millisecond

// watchdog calls a driver when callers have stopped polling.
type watchdog struct {
	timer     *time.Timer // nil on a fake clock
	on        atomic.Bool
	nap       atomic.Int64 // a time.Duration
	polled    atomic.Bool  // by a caller, since the last check
	hurried   atomic.Bool  // for good
	waryUntil atomic.Int64 // a time.Duration by monotonic, or 0; see waryFor
	rescuedAt atomic.Int64 // likewise: when a waiter was last left to it
}

func (w *watchdog) init(check func()) {
	w.nap.Store(int64(minNap))
	w.timer = time.AfterFunc(time.Hour, check)
	w.timer.Stop()
}

func (w *watchdog) start() {
	if !w.on.Load() && !w.on.Swap(true) {
		w.timer.Reset(time.Duration(w.nap.Load()))
	}
}

// hurry keeps the naps short from now on.
func (w *watchdog) hurry() {
	if w.hurried.Load() {
		return
	}
	w.hurried.Store(true)
	if w.nap.Swap(int64(minNap)) > int64(minNap) && w.on.Load() {
		w.timer.Reset(minNap)
	}
}

// pace sets the next nap. Attended says that only a waiting caller needs the CQ.
func (w *watchdog) pace(attended bool) {
	nap := minNap
	if attended && !w.hurried.Load() {
		nap = min(2*time.Duration(w.nap.Load()), maxNap)
	}
	w.nap.Store(int64(nap))
	if w.hurried.Load() { // meanwhile, and its own change may have been overwritten
		w.nap.Store(int64(minNap))
	}
}

// checkCallers runs when the watchdog's timer fires.
func (cq *CQ) checkCallers() {
	d := &cq.pollers
	w := &d.watchdog
	w.on.Store(false)
	leading := d.caller.on.Load()
	w.pace(d.demand.Load() == 0 && (leading || cq.group.spinning.Load() || cq.pool.group.spinning.Load()))
	switch {
	case d.stopping.Load() || d.channelPoller.on.Load() || d.progress.on.Load():
	case w.polled.Swap(false):
		w.start()
	case !leading:
		cq.rescue()
	}
}

// rescue calls a driver, and first finds out whether the callers have left anybody waiting.
func (cq *CQ) rescue() {
	d := &cq.pollers
	if d.demand.Load() > 0 && d.streak.Load() >= streakLimit {
		before := d.wakes.Load()
		if cq.group.Poll(); d.wakes.Load() != before {
			d.watchdog.noteRescue(monotonic())
		}
	}
	cq.summon()
}

func (w *watchdog) noteRescue(now time.Duration) {
	if last := time.Duration(w.rescuedAt.Swap(int64(now))); last != 0 && now-last < 2*waryFor {
		w.waryUntil.Store(int64(now + waryFor))
	}
}

// wary reports whether callers have lately left somebody waiting.
func (w *watchdog) wary() bool {
	until := w.waryUntil.Load()
	return until != 0 && (int64(monotonic()) < until || !w.waryUntil.CompareAndSwap(until, 0))
}
