package actors

import (
	"runtime"
	"sync/atomic"
	"time"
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
)

var spareOccupied atomic.Bool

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
	if frequent && !cq.closed && !cq.pool.fakeTime && !spareOccupied.Load() && !spareOccupied.Swap(true) {
		cq.pool.goroutines.Go(func() { cq.occupySpare(gap) }) // the progress goroutine ends only after the CQ has closed
	}
}

func (cq *CQ) occupySpare(gap time.Duration) {
	defer spareOccupied.Store(false)
	start := monotonic()
	wakes, wokeAt := cq.pollers.wakes.Load(), start
	for now, empty := start, 0; now-start < maxOccupation && now-wokeAt < gap && empty < maxEmptyYields; {
		before := monotonic()
		yieldThread()
		if now, empty = monotonic(), empty+1; now-before > emptyYield {
			empty = 0
		}
		if latest := cq.pollers.wakes.Load(); latest != wakes {
			wakes, wokeAt = latest, now
		}
		runtime.Gosched()
	}
}
