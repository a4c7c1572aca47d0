package actors

import "time"

// Spinning must pay for itself. A spin that ends in a result earns some of the sleep
// that it saved, and one that does not is charged its length. A poller that has run out
// earns a little with each wait, so that it tries a full spin again now and then.
//
// Judging by results needs no knowledge of the cause. A peer that is asleep, slow,
// or waiting for this very core, all make spins fail.
const (
	// maxSpin usually outlasts the waking of a peer, so that two sleepers get back to
	// spinning. Where it does not, see trial.go.
	maxSpin = 50 * time.Microsecond
	// sleepCost is about the processor time that a sleep and its wake-up take, in a virtual
	// machine. Under a quota that time is what runs out, so a spin earns only what it
	// saves of it, and pays for any excess.
	sleepCost = 30 * time.Microsecond
	// maxSavings is the most that a poller wastes when its traffic slows down, trials aside.
	maxSavings = 8 * maxSpin
	// allowance is what each vain wait earns, and so what the trials cost a wait. It
	// halves with each trial that fails, up to maxFailures times.
	allowance   = 2 * time.Microsecond
	maxFailures = 5
	// Trials may also take one part in timeShare of the time that passes, so that slow
	// waits do not put them off for long.
	timeShare = 256
)

// spinBudget is one poller's time for spinning. The zero value has none yet.
type spinBudget struct {
	savings   time.Duration
	failures  int // times that it has run out since it was last full
	chargedAt time.Duration
}

func (b *spinBudget) affordsSpin() bool { return b.savings >= maxSpin }

// hopeless reports whether spins have failed for so long that even a short one is a waste.
func (b *spinBudget) hopeless() bool { return b.failures == maxFailures }

// credit records a spin that had its result after that long.
func (b *spinBudget) credit(spun time.Duration, rationed bool) {
	earned := max(maxSpin-spun, 0) / 2
	if rationed {
		earned = sleepCost - spun
	}
	if b.savings += earned; b.savings >= maxSavings {
		b.savings, b.failures = maxSavings, 0
	}
}

// charge records a wait that spinning did not end.
func (b *spinBudget) charge(now time.Duration) {
	if b.affordsSpin() {
		if b.savings -= maxSpin; !b.affordsSpin() {
			b.failures = min(b.failures+1, maxFailures)
		}
	}
	b.savings += min(allowance>>b.failures+(now-b.chargedAt)/timeShare, maxSpin)
	b.chargedAt = now
}
