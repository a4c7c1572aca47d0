package actors

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// trialStarts returns the times, in a second from start, at which vain waits that are gap
// apart start a trial.
func trialStarts(start, gap time.Duration) (starts []time.Duration) {
	var trials longTrials
	for now := start; now < start+time.Second; now += gap {
		trials.left = 0
		if trials.startIfDue(now-gap, now); trials.window() > 0 {
			starts = append(starts, now)
		}
	}
	return starts
}

func TestPeersThatFellAsleepAtDifferentTimesTryTogether(t *testing.T) {
	const gap = 130 * time.Microsecond
	first, second := trialStarts(time.Hour, gap), trialStarts(time.Hour+300*time.Millisecond+gap/2, gap)
	latest := first[len(first)-1]
	nearest := time.Hour
	for _, at := range second {
		nearest = min(nearest, (at - latest).Abs())
	}
	require.Less(t, nearest, gap)
}

func TestLongTrialsThatFailCostLittle(t *testing.T) {
	starts := trialStarts(time.Hour, 100*time.Microsecond)
	require.Less(t, starts[0], time.Hour+2*minTrialPeriod)
	require.Less(t, time.Duration(len(starts))*longTrial, time.Second/100)
	require.Empty(t, trialStarts(time.Hour, time.Millisecond), "no sleeper is that slow")
}

func TestALongTrialOutlastsSlowAnswersAndEndsWithSuccess(t *testing.T) {
	p := &pacer{trials: longTrials{left: longTrial, doublings: maxDoublings}}
	answerAfter := func(spun time.Duration) {
		require.Greater(t, p.window(), spun)
		p.polls, p.elapsed = 1, spun
		p.won()
		p.begin()
	}
	answerAfter(2 * maxSpin)
	answerAfter(2 * maxSpin)
	for range 10 {
		answerAfter(time.Microsecond)
	}
	require.Equal(t, maxSpin, p.window())
	require.Zero(t, p.trials)
}

func TestSlowAnswersUseALongTrialUpWhoeverTheyAreFor(t *testing.T) {
	for _, end := range []func(*pacer){(*pacer).won, (*pacer).deferred} {
		p := &pacer{trials: longTrials{left: longTrial}}
		var spun time.Duration
		for ; p.window() > 2*maxSpin && spun <= longTrial; spun += 2 * maxSpin {
			p.polls, p.elapsed = 1, 2*maxSpin
			end(p)
			p.begin()
		}
		require.LessOrEqual(t, spun, longTrial)
	}
}
