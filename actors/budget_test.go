package actors

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// vainWaits charges b for n waits that are gap apart, and counts those that spun.
func vainWaits(b *spinBudget, n int, gap time.Duration) (spins int) {
	for range n {
		if b.affordsSpin() {
			spins++
		}
		b.charge(b.chargedAt + gap)
	}
	return spins
}

func fullBudget() *spinBudget { return &spinBudget{savings: maxSavings} }

func TestSpinsThatFailSoonStop(t *testing.T) {
	b := fullBudget()
	require.Equal(t, int(maxSavings/maxSpin), vainWaits(b, 10, 0))
	require.False(t, b.affordsSpin())
}

func TestTrialsGoOnButCostLittle(t *testing.T) {
	const waits = 100_000
	for _, gap := range []time.Duration{10 * time.Microsecond, 100 * time.Microsecond, time.Millisecond} {
		b := new(spinBudget)
		wasted := time.Duration(vainWaits(b, waits, gap)) * maxSpin
		require.True(t, b.hopeless())
		require.Less(t, wasted, waits*gap/80)
		require.Positive(t, vainWaits(b, int(20*time.Millisecond/gap), gap), "it tries again within 20 ms")
	}
}

func TestUnderAQuotaSpinsGoOnOnlyIfTheyCostLessThanSleeps(t *testing.T) {
	const waits = 10_000
	spinsAt := func(answer time.Duration, rationed bool) (spins int) {
		p := &pacer{budget: *fullBudget()}
		for range waits {
			if p.window() > answer {
				spins++
				p.budget.credit(answer, rationed)
			} else {
				p.budget.charge(p.budget.chargedAt + answer)
			}
		}
		return spins
	}
	require.Equal(t, waits, spinsAt(3*sleepCost/2, false))
	require.Equal(t, waits, spinsAt(sleepCost/2, true))
	require.Less(t, spinsAt(3*sleepCost/2, true), waits/6)
}

func TestOneGoodTrialRestoresSpinning(t *testing.T) {
	b := new(spinBudget)
	for !b.hopeless() || !b.affordsSpin() {
		vainWaits(b, 1, 0)
	}
	for range 20 {
		b.credit(time.Microsecond, false)
	}
	require.False(t, b.hopeless())
	require.Equal(t, maxSavings, b.savings)
}

func TestAnOddFailureAmongResultsStopsNothing(t *testing.T) {
	b := fullBudget()
	for range 100 {
		require.Equal(t, 1, vainWaits(b, 1, 0))
		for range 3 {
			b.credit(time.Microsecond, false)
		}
	}
}
