package actors

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/tagwire/tagwire/internal/backoff"
)

// While a processor is idle, the Go scheduler starts a thread to look for work each time that
// a goroutine is woken. Quick goroutines run in a row on the waker's thread, so that one finds
// none, but it naps and wakes thousands of times a second. If the cores are all in use, each
// time interrupts a poller, here or in the peer, and together they halve the rate.
//
// A process with two processors has only one to spare. So while wakes are frequent, a goroutine
// occupies that one, and yields its thread to whatever else wants the core.
const (
	// occupyAfter wakes within occupyWithin start it. It ends when there has been none for wakeGap.
	occupyAfter  = 16
	occupyWithin = 800 * time.Microsecond
	wakeGap      = 200 * time.Microsecond
	// Beside large copies, which keep both cores busy between wakes, those times are bulkFactor
	// times as long.
	bulkFactor = 5
	// maxEmptyYields in a row show that the core is free, so that no harm would be done.
	maxEmptyYields = 16
	// maxOccupation lets the processor poll the network and take others' goroutines, which only
	// an idle one does.
	maxOccupation = 2 * time.Millisecond
	// If the program computes on one processor, the poller needs the other, and an occupation can
	// stop it for a time slice. So after a slow yield with no wake, up to maxOccupyPause chances
	// go by. trustedOccupations in a row halve their number.
	maxOccupyPause     = 4096
	trustedOccupations = 16
)

// spare is the process's second processor.
var spare struct {
	occupied atomic.Bool
	pauses   backoff.Skipper // whoever has set occupied owns it
}

// occupySpareIfDue needs the turn.
func (cq *CQ) occupySpareIfDue() {
	wakes := cq.pollers.wakes.Load()
	if wakes-cq.wakesSeen < occupyAfter || !host.oneSpare {
		return
	}
	now, within, gap := monotonic(), occupyWithin, wakeGap
	if cq.movedBulk {
		within, gap = bulkFactor*within, bulkFactor*gap
	}
	frequent := now-cq.wakesSeenAt < within*time.Duration((wakes-cq.wakesSeen)/occupyAfter)
	cq.wakesSeen, cq.wakesSeenAt, cq.movedBulk = wakes, now, false
	if !frequent || cq.closed || cq.pool.fakeTime || spare.occupied.Load() || spare.occupied.Swap(true) {
		return
	}
	if spare.pauses.Skip() {
		spare.occupied.Store(false)
		return
	}
	cq.pool.goroutines.Go(func() { cq.occupySpare(gap, yieldThread) }) // the progress goroutine ends only after the CQ has closed
}

// occupySpare follows the setting of spare.occupied.
func (cq *CQ) occupySpare(gap time.Duration, yield func()) {
	defer spare.occupied.Store(false)
	start := monotonic()
	seen, wokeAt := cq.pollers.wakes.Load(), start
	for now, empty := start, 0; now-start < maxOccupation && now-wokeAt < gap && empty < maxEmptyYields; runtime.Gosched() {
		before, wakesBefore := monotonic(), cq.pollers.wakes.Load()
		yield()
		if now, empty = monotonic(), empty+1; now-before > emptyYield {
			empty = 0
		}
		wakes := cq.pollers.wakes.Load()
		if wakes == wakesBefore && now-before > max(gap, slowYield) {
			spare.pauses.Failed(maxOccupyPause)
			return
		}
		if wakes != seen {
			seen, wokeAt = wakes, now
		}
	}
	spare.pauses.Succeeded(trustedOccupations)
}
