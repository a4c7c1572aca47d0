package actors

import "time"

// Data passes through shared memory one ringful at a time. Where the program computes on every
// processor, a driver that gave up its own between two ringfuls would get it back only a time
// slice later. So one that returns to such work after a gap keeps its processor for a run.
const (
	// minBulk is how many bytes, moved at one go, show such work.
	minBulk = 32 << 10
	// minBulkGap is longer than goroutines that block or yield would keep a driver away.
	minBulkGap = 4 * time.Millisecond
	// maxBulkRun bounds what those goroutines lose.
	maxBulkRun = 2 * time.Millisecond
	// maxBulkWait outlasts the waking of a peer.
	maxBulkWait = 250 * time.Microsecond
)

// bulkRun is one driver's.
type bulkRun struct {
	moved   int           // bytes, since the last poll that found nothing
	movedAt time.Duration // the end of the latest bulk work
	until   time.Duration // 0 between runs
}

func (b *bulkRun) end() { b.moved, b.until = 0, 0 }

// pollAs is a driver's poll. A goroutine that it wakes should have the processor.
func (cq *CQ) pollAs(me *driver) (worked bool) {
	wakes := cq.pollers.wakes.Load()
	if !cq.poll() {
		return false
	}
	me.bulk.moved, cq.moved = me.bulk.moved+cq.moved, 0
	if cq.pollers.wakes.Load() != wakes {
		me.bulk.end()
	}
	return true
}

// goesOn follows a poll that found nothing, and reports whether to keep the processor.
func (b *bulkRun) goesOn(clock func() time.Duration, othersWait func() bool) bool {
	moved := b.moved
	if b.moved = 0; moved < minBulk && b.until == 0 {
		return false
	}
	now := clock()
	if moved > 0 {
		if now-b.movedAt >= minBulkGap && othersWait() {
			b.until = now + maxBulkRun
		}
		b.movedAt = now
	}
	if now >= min(b.until, b.movedAt+maxBulkWait) {
		b.until = 0
	}
	return b.until != 0
}
