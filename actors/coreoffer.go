package actors

import (
	"math"
	"time"

	"github.com/tagwire/tagwire/internal/backoff"
)

// A spin may have the very core that its result needs, so in two cases it offers that to other
// threads as it goes. A result still counts as the spin's, which has cost little and held up nobody.
//
//   - Where spins are rare, the peer has probably had to be woken, which the kernel often does
//     on this core.
//   - Where yields are being taken, the result may pass through more processes than there are
//     cores, as through a proxy. Or the takers may have nothing to do with it, and a yield then
//     takes ten times as long as the result would have. So a spin tests which it is.
//
// The second is left out while such spins find goroutines waiting. The takers are then threads that
// the Go scheduler has woken for those. Each that gets a core goes back to sleep, to be woken again
// for the next goroutine, and a round trip takes five times as long: see also spare.go.
const (
	// offerWithin is how long a yield that was taken counts. For longer, spins would go on offering
	// the core to the workers of the garbage collection that had made two peers share it.
	offerWithin = time.Millisecond
	// A test keeps the core for testSpin. If it then has a taker, the next spins offer it at once.
	// Their number doubles while that goes on, up to maxTestPause.
	testSpin     = 16 * time.Microsecond
	maxTestPause = 256
	// After such a spin has found a goroutine waiting, up to maxGoroutinePause offer nothing.
	// trustedYields in a row that find none halve their number.
	maxGoroutinePause = 1024

	never = time.Duration(math.MaxInt64)
)

// coreOffers is one poller's.
type coreOffers struct {
	from       time.Duration // into the current spin
	afterTaken bool          // it offers because yields are being taken
	testing    bool          // it is also a test, and nobody has taken the core
	tests      backoff.Skipper
	goroutines backoff.Skipper
}

// begin plans a spin that starts at now, gap after the last one did. A pinned thread offers nothing,
// nor does a caller that shares its cores with many such: see dedicated.go.
func (c *coreOffers) begin(now, gap time.Duration, pinned bool) {
	c.from, c.afterTaken, c.testing = never, false, false
	switch {
	case host.oneCore:
		c.from = 0
	case pinned:
	case gap > closeWaits:
		c.from = firstOffer
	case sharedCore.sinceTaken(now) > offerWithin || c.goroutines.Skip():
	case c.tests.Skip():
		c.from, c.afterTaken = 0, true
	default:
		c.from, c.afterTaken, c.testing = testSpin, true, true
	}
}

// offer yields the thread, unless the wait is due to sleep instead.
func (c *coreOffers) offer() (spinsOn bool) {
	if !c.afterTaken { // a peer that was woken on this core is no sign that the core stays shared
		threadYields.offer()
		return true
	}
	now := monotonic()
	if sharedCore.sleepDue(now) {
		return false
	}
	if _, taken := yieldToPeer(now); taken {
		c.taken()
	}
	return true
}

func (c *coreOffers) taken() {
	if c.testing {
		c.testing = false
		c.tests.Failed(maxTestPause)
	}
}

// foundGoroutine records that one was waiting for a processor.
func (c *coreOffers) foundGoroutine() {
	if c.afterTaken {
		c.from, c.afterTaken, c.testing = never, false, false
		c.goroutines.Failed(maxGoroutinePause)
	}
}

// won records the spin's result.
func (c *coreOffers) won() {
	if c.afterTaken {
		c.afterTaken = false
		c.goroutines.Succeeded(trustedYields)
	}
	if c.testing {
		c.testing, c.tests = false, backoff.Skipper{}
	}
}
