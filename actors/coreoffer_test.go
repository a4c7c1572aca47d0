package actors

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// takeYield has a yield taken at the time that it returns, which no real one will reach.
func takeYield(t *testing.T) (now time.Duration) {
	now = monotonic() + time.Hour
	sharedCore.latest.Store(int64(now))
	t.Cleanup(func() { sharedCore.latest.Store(0) })
	return now
}

func offersFrom(c *coreOffers, now, gap time.Duration) time.Duration {
	c.begin(now, gap, false)
	return c.from
}

func TestASpinOffersItsCoreOnlyAfterAQuietSpellOrATakenYield(t *testing.T) {
	skipOnOneCore(t)
	c, taken := new(coreOffers), takeYield(t)
	require.Equal(t, testSpin, offersFrom(c, taken+offerWithin, closeWaits))
	require.Equal(t, never, offersFrom(c, taken+offerWithin+1, closeWaits))
	require.Equal(t, firstOffer, offersFrom(c, taken+offerWithin+1, closeWaits+1))
	c.begin(taken, closeWaits+1, true)
	require.Equal(t, never, c.from, "it is pinned")
}

func TestSpinsOfferAtOnceWhileTheirResultsNeedTheCore(t *testing.T) {
	skipOnOneCore(t)
	c, now := new(coreOffers), takeYield(t)
	untilTest := func() (spins int) {
		for ; offersFrom(c, now, 0) == 0; spins++ {
			c.taken()
			c.won()
		}
		return spins
	}
	for _, want := range []int{0, 1, 3, 7, 15, 31, 63, 127, 255, maxTestPause, maxTestPause} {
		require.Equal(t, want, untilTest())
		c.taken()
		c.won()
	}

	untilTest()
	c.won() // with the core kept
	require.Zero(t, untilTest())
	c.taken()
	require.Equal(t, 1, untilTest())
}

func TestASpinThatShouldSleepDoesNotOfferItsCore(t *testing.T) {
	skipOnOneCore(t)
	takeYield(t)
	sharedCore.sleepAt.Store(0)
	require.False(t, (&coreOffers{afterTaken: true}).offer())
}

func TestSpinsKeepTheirCoreWhileTheyFindGoroutinesWaiting(t *testing.T) {
	skipOnOneCore(t)
	c, now := new(coreOffers), takeYield(t)
	untilOffer := func() (spins int) {
		for ; offersFrom(c, now, 0) == never; spins++ {
			c.foundGoroutine()
			c.won()
		}
		return spins
	}
	for _, want := range []int{0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 1023, maxGoroutinePause, maxGoroutinePause} {
		require.Equal(t, want, untilOffer())
		c.foundGoroutine()
		require.Equal(t, never, c.from, "this spin offers no more either")
		c.won()
	}

	for range 11 * trustedYields { // which halve the pause to nothing
		untilOffer()
		c.won()
	}
	untilOffer()
	c.foundGoroutine()
	require.Equal(t, 1, untilOffer())
}

func TestARareSpinOffersItsCoreWhateverElseWaits(t *testing.T) {
	skipOnOneCore(t)
	c, now := new(coreOffers), takeYield(t)
	sharedCore.sleepAt.Store(0)
	c.begin(now, closeWaits+1, false)
	c.foundGoroutine()
	require.Equal(t, firstOffer, c.from)
	require.True(t, c.offer())
}
