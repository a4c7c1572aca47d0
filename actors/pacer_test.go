package actors

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func hopelessPacer() *pacer { return &pacer{budget: spinBudget{failures: maxFailures}, stride: 1} }

// beginUnshared begins a wait that will not sleep in place of its yield, whatever other
// processes have taken the earlier ones.
func beginUnshared(p *pacer) {
	sharedCore.latest.Store(-int64(sharingOver))
	p.start = monotonic() + patience // so it follows no quiet spell, and makes no yield before step 3
	p.begin()
}

// spinInVain polls for as long as p allows, and reports whether it yielded.
func spinInVain(p *pacer) (yielded bool) {
	beginUnshared(p)
	for more := p.affordsPoll(); more; {
		more = p.again()
	}
	p.lost()
	return p.yielded
}

func TestAYieldThatFailsIsLeftOutForSomeWaits(t *testing.T) {
	p := new(pacer)
	for _, pause := range []int{1, 3, 7, 15, maxYieldPause, maxYieldPause} {
		require.True(t, spinInVain(p))
		for range pause {
			require.False(t, spinInVain(p))
		}
	}
}

// Such a result says that the peer needed this core, and so that the spin held it up.
func TestAResultAfterAYieldEarnsNothing(t *testing.T) {
	p := &pacer{budget: *fullBudget()}
	for beginUnshared(p); !p.yielded; {
		require.True(t, p.again())
	}
	p.won()
	require.NotZero(t, p.budget.chargedAt)
	require.True(t, p.mayYield())
}

func TestAResultThatCameDuringAnOfferEarnsNothing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer keepRunnable()()
	earned := func(pollsAfter int) time.Duration {
		p := &pacer{polls: 10, core: coreOffers{from: never}}
		require.True(t, p.offer())
		p.polls += pollsAfter
		p.won()
		return p.budget.savings
	}
	require.Zero(t, earned(0))
	require.Positive(t, earned(1))
}

func TestOnlyBusyPollingIgnoresTheBudget(t *testing.T) {
	p := hopelessPacer()
	require.LessOrEqual(t, p.window(), glance)
	p.busyPoll = true
	require.Equal(t, maxSpin, p.window())
}

func TestSlowYieldsAreBannedForEverLonger(t *testing.T) {
	var y yieldGuard
	now := time.Hour
	yield := func(took time.Duration) {
		require.True(t, y.allows(now))
		y.record(now, now+took)
		now += took
	}
	yield(slowYield)
	for range slowWithin {
		yield(time.Microsecond)
	}
	yield(slowYield) // the first has been forgotten

	for want := minBan; want < 2*maxBan; want *= 4 {
		yield(slowYield)
		ban := min(want, maxBan)
		require.False(t, y.allows(now+ban-1))
		now += ban
	}
	now += 2 * maxBan
	yield(slowYield)
	require.True(t, y.allows(now+minBan), "a calm spell starts it afresh")
}

func TestGoroutinesThatKeepTheProcessorDoNotPutOffAnOfferOfTheCore(t *testing.T) {
	skipOnOneCore(t)
	now := takeYield(t)
	p := &pacer{start: now, away: maxSpin}
	p.core.tests.Failed(maxTestPause)
	p.startClock(now)
	require.Zero(t, p.nextOffer)
	require.True(t, p.keepsProcessor())
	p.elapsed = maxSpin / 2
	require.False(t, p.keepsProcessor())
}

func TestABusyPollerLetsTimersRun(t *testing.T) {
	p := &pacer{busyPoll: true}
	p.start = monotonic() + 2*timerEvery
	require.True(t, p.offer())
	require.Equal(t, p.start-p.away, p.scheduledAt)
}

func TestAWaitTooShortToSpinFirstLetsAWokenGoroutineRun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	offered := func(p *pacer) bool {
		var over atomic.Bool
		defer over.Store(true)
		go func() {
			for !over.Load() { // so that it is waiting whenever the pacer looks
				runtime.Gosched()
			}
		}()
		before := p.away
		p.offerFirst()
		return p.away != before
	}
	require.True(t, offered(hopelessPacer()))
	require.False(t, offered(&pacer{busyPoll: true}), "it has step 2")
	require.False(t, offered(&pacer{away: patience, awayAt: monotonic() + patience}), "they keep the processor for long")
	require.True(t, offered(&pacer{away: patience, awayAt: monotonic() - maxBan}), "that was long ago")
}
