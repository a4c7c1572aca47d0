//go:build !tagwire_portable

package shm

import (
	"time"

	"github.com/tagwire/tagwire/internal/pastcache"
)

const (
	// minBypassBytes is the smallest payload that may bypass the cache.
	minBypassBytes = 2 << 10

	// Each round of copies ends with a trial of each way. The first round is
	// short, but outlasts the page faults of the first lap.
	roundCopies      = 256
	firstRoundCopies = ringBytes/minBypassBytes + 2*trialCopies
	trialCopies      = 4
)

// copier copies large payloads into a ring, through the cache or past it.
//
// Between cores that share a cache, going through it is a third faster. Between
// chiplets it is less than half as fast. Which applies changes whenever a thread
// moves, so the copier keeps timing both.
type copier struct {
	bypass bool
	copies int // in this round
	// The best times of this round, in nanoseconds a KiB, or zero. Taking the best
	// discounts preemption.
	cached, bypassed int64
	touched          byte // keeps the compiler from dropping the loads
}

func newCopier() copier { return copier{copies: roundCopies - firstRoundCopies} }

func (c *copier) copy(dst, src []byte) {
	c.copies++
	left := roundCopies - c.copies
	if left >= 2*trialCopies {
		copyPayload(dst, src, c.bypass)
		return
	}
	bypass := c.bypass != (left < trialCopies) // the usual way first
	c.touch(src)
	start := time.Now()
	copyPayload(dst, src, bypass)
	c.record(bypass, int64(time.Since(start))<<10/int64(len(src)))
	if left == 0 {
		c.decide()
	}
}

// touch brings src into the cache. Waiting for memory would slow both ways alike, and so
// narrow the lead of either.
func (c *copier) touch(src []byte) {
	var sum byte
	for i := 0; i < len(src); i += lineBytes {
		sum += src[i]
	}
	c.touched = sum
}

// hurry starts the trials now.
func (c *copier) hurry() { *c = copier{bypass: c.bypass, copies: roundCopies - 2*trialCopies} }

// gainsByPrefetch reports whether the copy after the next goes through the cache, untimed.
// A prefetch would hide the cost that a trial is to find.
func (c *copier) gainsByPrefetch() bool { return !c.bypass && roundCopies-c.copies-2 >= 2*trialCopies }

func (c *copier) record(bypass bool, cost int64) {
	best := &c.cached
	if bypass {
		best = &c.bypassed
	}
	if *best == 0 || cost < *best {
		*best = cost
	}
}

// decide starts a round. Bypassing slows the reader, so it must be twice as fast to
// start. Timings vary, so it goes on at one and a half.
func (c *copier) decide() {
	*c = copier{bypass: c.cached > 2*c.bypassed || c.bypass && 2*c.cached > 3*c.bypassed}
}

func copyPayload(dst, src []byte, bypass bool) {
	if bypass {
		pastcache.Copy(dst, src)
	} else {
		copy(dst, src)
	}
}
