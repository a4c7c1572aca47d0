package actors

import (
	"runtime"
	"time"

	"github.com/tagwire/tagwire/internal/backoff"
)

// A wait has up to three steps before it sleeps:
//
//  1. It spins: for maxSpin if its budget allows, and otherwise for a glance.
//  2. Meanwhile it offers its processor to goroutines that are waiting for one. A
//     waiter that cannot afford a spin does so first.
//  3. Last it yields its thread, in case the peer is waiting for this core: see sharedcore.go.
//     Where that is likely, it does so at step 2 as well: see coreoffer.go.
//
// With dedicated progress, step 3 differs: see dedicated.go.
const (
	// glance is enough for a peer that is spinning on shared memory to answer.
	glance = time.Microsecond
	// firstOffer is when step 2 begins. It comes again at intervals that double, up to
	// maxOfferGap.
	firstOffer  = 2 * time.Microsecond
	maxOfferGap = 8 * time.Microsecond
	// timerEvery is how often a poller that never sleeps enters the scheduler regardless,
	// since only that runs its processor's timers.
	timerEvery = 500 * time.Microsecond
	// After step 3 has failed, up to maxYieldPause waits leave it out. trustedYields results
	// in a row halve their number.
	maxYieldPause = 16
	trustedYields = 4
	// After a first offer has found no taker, up to maxOfferPause waits leave it out.
	maxOfferPause = 32

	// A spinner reads the clock about once a lookEvery, which is at most maxStride polls.
	lookEvery = 500 * time.Nanosecond
	maxStride = 32
)

// pacer decides how long one poller spins, from how its last spins ended.
type pacer struct {
	busyPoll  bool // every spin is a full one
	pinned    bool // the poller's goroutine is locked to its thread
	dedicated bool // see dedicated.go

	budget      spinBudget
	trials      longTrials
	stride      int           // polls between readings of the clock; 0 if one outlasts a glance
	away        time.Duration // how long other goroutines ran, at the last offer that they took
	awayAt      time.Duration // when that offer began
	scheduledAt time.Duration // about when it last entered the scheduler
	yields      backoff.Skipper
	firstOffers backoff.Skipper
	core        coreOffers

	// The current spin.
	polls     int // that found nothing
	resumedAt int // polls, when it last came back from an offer
	nextLook  int
	start     time.Duration
	elapsed   time.Duration // as of the last look
	nextOffer time.Duration
	yielded   bool // it has come to step 3
	toPeer    peerYields
}

func (p *pacer) begin() {
	p.trials.spend(p.elapsed)
	p.polls, p.resumedAt, p.nextLook, p.elapsed, p.yielded = 0, 0, 0, 0, false
}

// window is how long a spin may last.
func (p *pacer) window() time.Duration {
	switch trial := p.trials.window(); {
	case trial > 0:
		return trial
	case p.busyPoll || p.budget.affordsSpin():
		return maxSpin
	case p.stride > 0 && !p.budget.hopeless():
		return glance
	}
	return 0
}

// affordsPoll reports whether a wait can afford even one poll that may find nothing.
// If not, it should go to sleep, which begins with a look of its own.
func (p *pacer) affordsPoll() bool { return p.window() > 0 || p.mayYield() }

// again follows a poll that found nothing, and reports whether to poll again.
func (p *pacer) again() bool {
	p.polls++
	if p.yielded {
		return p.yield()
	}
	return p.polls < p.nextLook || p.look()
}

func (p *pacer) look() bool {
	window := p.window()
	switch {
	case window == 0:
	case p.polls > 1:
		elapsed := monotonic() - p.start
		p.fitStride(elapsed - p.elapsed)
		p.elapsed = elapsed
	default:
		p.startClock(monotonic())
	}
	if p.elapsed >= window {
		return p.startYielding()
	}
	p.nextLook = p.polls + p.stride
	return p.elapsed < p.nextOffer || p.offer()
}

// startClock comes at a spin's first look.
func (p *pacer) startClock(now time.Duration) {
	p.core.begin(now, now-p.start, p.pinned || p.dedicated)
	p.start, p.nextOffer = now, min(firstOffer, p.core.from)
}

// fitStride keeps looks evenly apart, though a poll may be a load or a system call.
func (p *pacer) fitStride(took time.Duration) {
	switch {
	case took > lookEvery:
		p.stride /= 2
	case took < lookEvery/2:
		p.stride = min(2*p.stride+1, maxStride)
	}
}

// offerFirst comes before a wait that will be too short for step 2. The caller may just have
// woken the goroutine that is to write to the peer, and every step would only hold that up.
func (p *pacer) offerFirst() {
	if p.window() >= maxSpin || p.wasKeptAway() || p.firstOffers.Skip() {
		return
	}
	if !goroutinesWait() {
		p.firstOffers.Failed(maxOfferPause)
		return
	}
	p.firstOffers = backoff.Skipper{}
	p.awayAt = monotonic()
	yieldLocally()
	p.away = monotonic() - p.awayAt
}

// wasKeptAway reports whether goroutines have lately kept the processor for long. That must
// lapse by itself, since no spin may reach step 2 to correct it.
func (p *pacer) wasKeptAway() bool {
	return p.away > slowYield && monotonic()-p.awayAt < min(timeShare*p.away, maxBan)
}

// offer is step 2, and reports whether to spin on.
func (p *pacer) offer() bool {
	p.nextOffer = p.elapsed + min(p.elapsed, maxOfferGap)
	if p.busyPoll {
		yieldThread() // it never sleeps, so nothing else would let a thread on its core
	} else if p.elapsed >= p.core.from && !p.core.offer() {
		return false
	}
	timersDue := p.busyPoll && p.start-p.scheduledAt > timerEvery
	if !timersDue && (p.keepsProcessor() || !goroutinesWait()) {
		return true
	}
	if p.pinned && !p.busyPoll {
		return p.startYielding() // after a Gosched, getting the processor back would cost more than a sleep
	}
	p.core.foundGoroutine()
	runtime.Gosched()
	p.scheduledAt, p.awayAt = p.start, p.start+p.elapsed
	p.away = monotonic() - p.awayAt
	p.start += p.away // that time was not wasted
	p.resumedAt = p.polls
	return true
}

// keepsProcessor has goroutines that keep it for long wait for a longer spin.
func (p *pacer) keepsProcessor() bool {
	return p.away >= maxSpin && p.elapsed < maxSpin/2 && !host.oneCore
}

func (p *pacer) mayYield() bool { return !p.yields.Skipping() && (!p.pinned || p.dedicated) }

func (p *pacer) startYielding() bool {
	if !p.mayYield() {
		return false
	}
	p.toPeer = startPeerYields()
	p.yielded = p.dedicated || !sharedCore.sleepDue(p.toPeer.since)
	return p.yielded && p.yield()
}

// yield is step 3, and reports whether to poll once more.
func (p *pacer) yield() bool {
	if p.dedicated {
		return p.yieldDedicated()
	}
	return p.toPeer.next(slowYield)
}

// won records a result. One that needed no spin says nothing about spinning. Nor does one that
// came during an offer: the goroutine that took it may have woken the peer, on this very core.
func (p *pacer) won() {
	switch {
	case p.yielded:
		p.yields.Succeeded(trustedYields)
		p.budget.charge(monotonic())
		p.trials.left = 0
	case p.polls > p.resumedAt:
		p.core.won()
		if p.budget.credit(p.elapsed, p.paysExcess()); p.budget.savings >= restoredSavings {
			p.trials = longTrials{}
		}
	default:
		p.deferred()
	}
}

// paysExcess reports whether a spin pays for what it cost beyond a sleep.
func (p *pacer) paysExcess() bool { return host.rationed && p.trials.window() == 0 }

// deferred records a spin that makes way for others. It earns nothing.
func (p *pacer) deferred() {
	if p.elapsed > sleepCost && p.paysExcess() {
		p.budget.credit(p.elapsed, true)
	}
}

// lost records that the wait must sleep.
func (p *pacer) lost() {
	switch {
	case !p.yielded:
		p.yields.Skip()
	case p.dedicated:
		p.yields.Failed(maxDedicatedPause)
	default:
		p.yields.Failed(maxYieldPause)
	}
	before, now := p.budget.chargedAt, monotonic()
	p.budget.charge(now)
	if p.trials.left, p.elapsed = 0, 0; !p.budget.affordsSpin() && !host.oneCore {
		p.trials.startIfDue(before, now)
	}
}
