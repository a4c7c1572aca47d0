package turn

import (
	"runtime"
	"time"
)

const (
	// spinLimit is the longest that anyone polls without result. It outlasts the
	// waking of a peer, or two sleepers could never get back to spinning.
	spinLimit = 200 * time.Microsecond
	// threadYieldEvery is how often a spinner offers its core to other threads.
	// When the peer is waiting for this very core, that is what lets it answer.
	threadYieldEvery = 2 * time.Microsecond
	// goroutineYieldEvery is how often it offers its processor to other goroutines.
	goroutineYieldEvery = 25 * time.Microsecond
	// pollsPerLook is how many polls share one reading of the clock.
	pollsPerLook = 32

	// After freeMisses vain spins in a row, ever more waits do not spin at all,
	// up to 1<<maxBackoff of them between attempts.
	freeMisses = 3
	maxBackoff = 6
)

var oneCore = runtime.NumCPU() == 1

// pacer decides how long one poller spins, from how its last spins ended.
type pacer struct {
	misses int // vain spins in a row
	skip   int // waits to come that will not spin

	// The current wait.
	skipped          bool
	polls            int
	start            time.Duration // 0 until the clock has been read
	yieldedThread    time.Duration
	yieldedGoroutine time.Duration
}

func (p *pacer) begin() { p.skipped, p.polls, p.start = false, 0, 0 }

// again follows a poll that found nothing, and reports whether to poll again.
// A pinned goroutine is not sociable: it keeps its processor, since getting it
// back would take two thread switches.
func (p *pacer) again(sociable bool) bool {
	if p.polls == 0 && p.skip > 0 {
		p.skip--
		p.skipped = true
		return false
	}
	p.polls++
	if p.polls%pollsPerLook != 0 && !oneCore {
		return true
	}
	return p.look(sociable)
}

func (p *pacer) look(sociable bool) bool {
	now := monotonic()
	if p.start == 0 {
		p.start, p.yieldedThread, p.yieldedGoroutine = now, now, now
	}
	if now-p.start > spinLimit {
		return false
	}
	if oneCore || now-p.yieldedThread > threadYieldEvery {
		p.yieldedThread = now
		yieldThread()
	}
	if sociable && (oneCore && p.polls > 1 || now-p.yieldedGoroutine > goroutineYieldEvery) {
		p.yieldedGoroutine = now
		runtime.Gosched()
	}
	return true
}

// won records that the wait ended while spinning.
func (p *pacer) won() {
	// A yield that gave the core away for a whole time slice is no win: a
	// sleeper would have been woken sooner.
	if p.start != 0 && monotonic()-p.start > 2*spinLimit {
		p.lost()
	} else if p.polls > 0 {
		p.misses = 0
	}
}

// lost records that the wait outlasted the spin.
func (p *pacer) lost() {
	if p.skipped {
		return
	}
	p.misses++
	if p.misses > freeMisses {
		p.skip = 1 << min(p.misses-freeMisses, maxBackoff)
	}
}

// yieldAll lets whoever holds the turn run, wherever it is queued.
func yieldAll() {
	runtime.Gosched()
	yieldThread()
}
