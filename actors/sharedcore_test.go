package actors

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func skipOnOneCore(t *testing.T) {
	if host.oneCore {
		t.Skip("there is no other core to move to")
	}
}

// sleepsWhileSharing has a peer take a yield every 10 µs, and returns when the waits slept.
func sleepsWhileSharing(s *coreSharing, start, length time.Duration) (sleeps []time.Duration) {
	for d := time.Duration(0); d < length; d += 10 * time.Microsecond {
		if s.sleepDue(start + d) {
			sleeps = append(sleeps, d)
		} else {
			s.note(start + d)
		}
	}
	return sleeps
}

func TestASharedCoreIsTriedWithEverRarerSleeps(t *testing.T) {
	skipOnOneCore(t)
	var s coreSharing
	sleeps := sleepsWhileSharing(&s, time.Hour, time.Second)
	assert.Equal(t, []time.Duration{firstSleep, 2 * firstSleep, 4 * firstSleep}, sleeps[:3])
	assert.Equal(t, maxSleepGap, sleeps[len(sleeps)-1]-sleeps[len(sleeps)-2])

	later := time.Hour + 2*time.Second
	assert.False(t, s.sleepDue(later), "the core is no longer shared")
	assert.Equal(t, []time.Duration{firstSleep}, sleepsWhileSharing(&s, later, 2*firstSleep))
}

func TestAWaitThatShouldSleepDoesNotYield(t *testing.T) {
	skipOnOneCore(t)
	defer sharedCore.latest.Store(0)
	sharedCore.latest.Store(int64(monotonic() + patience))
	sharedCore.sleepAt.Store(0)
	p := pacer{toPeer: peerYields{since: monotonic() + patience}} // its yields are not rare
	assert.False(t, p.startYielding())
	p.lost()
	assert.True(t, p.mayYield(), "no yield has failed")
}

func TestOnlyAPeerOnThisCoreIsYieldedTo(t *testing.T) {
	pool := newPool(t, PoolOptions{Clock: realClock{}})
	g, f := pool.Group(), NewFuture[int]()
	var promise Promise[int]
	promise.Bind(f, g, nil)
	p := spawn(t, pool, nil)
	g.cqs[0].enqueue(envelope{to: p.Ref, message: func() { promise.Resolve(1, nil) }}) // which a poll delivers

	YieldToPeer(f)
	assert.False(t, Resolved(f))
	g.sharesCore.Store(true)
	YieldToPeer(f)
	assert.True(t, Resolved(f))
}
