package actors

import "time"

// A sleeper's answer can take longer than maxSpin: on a slow host, or where it passes through
// several goroutines. Once something, such as a garbage collection, has put two peers to sleep,
// each then fails its trials only because the other sleeps. So a poller whose waits follow
// each other closely also makes long trials, at the same moments by the wall clock as its peer.
const (
	longSpin  = 3 * maxSpin // for each wait of such a trial
	longTrial = 8 * maxSpin // for all of them
	// They start at multiples of a period, which doubles with each that does not restore spinning.
	minTrialPeriod = 500 * time.Microsecond
	maxDoublings   = 7
	// closeWaits is the longest gap between waits that two sleepers could explain.
	closeWaits = 500 * time.Microsecond
	// restoredSavings show that a trial has worked.
	restoredSavings = 3 * maxSpin
)

// wallAtEpoch turns a monotonic time into one on which processes agree.
var wallAtEpoch = time.Duration(epoch.UnixNano())

// longTrials is one poller's.
type longTrials struct {
	left      time.Duration // of the one under way
	doublings int
}

// window is how long a spin may last, or 0 if no trial is under way.
func (t *longTrials) window() time.Duration {
	if t.left <= maxSpin {
		return 0
	}
	return min(t.left, longSpin)
}

// spend counts a spin against the trial, however it ended.
func (t *longTrials) spend(spun time.Duration) { t.left = max(t.left-spun, 0) }

// startIfDue follows a vain wait, which ended at now. The one before ended at before.
func (t *longTrials) startIfDue(before, now time.Duration) {
	period := minTrialPeriod << t.doublings
	if now-before < closeWaits && (wallAtEpoch+now)/period != (wallAtEpoch+before)/period {
		t.left, t.doublings = longTrial, min(t.doublings+1, maxDoublings)
	}
}
