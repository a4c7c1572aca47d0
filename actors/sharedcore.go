package actors

import (
	"sync/atomic"
	"time"
)

// Two peers end up on one core whenever something, such as a garbage collection, has had the
// other for a moment. If they only ever yield to each other, the kernel leaves them there for
// some 15 ms, at a tenth of their speed, though the other core is idle again. It looks for an
// idle core when it wakes a thread. So now and then a wait sleeps where it could have yielded.
const (
	// The first sleep comes after firstSleep on a shared core. The gaps then double up to
	// maxSleepGap, since there may be no idle core.
	firstSleep  = 100 * time.Microsecond
	maxSleepGap = 32 * time.Millisecond
	// sharingOver without a yield that was taken means that the core is no longer shared.
	sharingOver = 4 * time.Millisecond
)

// coreSharing follows the yields that peers take. It is safe from any goroutine, and a lost
// update only mistimes a sleep. Its fields are durations, by monotonic.
type coreSharing struct{ since, latest, sleepAt atomic.Int64 }

var sharedCore coreSharing

// note records a yield that was taken.
func (s *coreSharing) note(now time.Duration) {
	if now-time.Duration(s.latest.Swap(int64(now))) > sharingOver {
		s.since.Store(int64(now))
		s.sleepAt.Store(int64(now + firstSleep))
	}
}

// sinceTaken is the time since such a yield.
func (s *coreSharing) sinceTaken(now time.Duration) time.Duration {
	return now - time.Duration(s.latest.Load())
}

// sleepDue reports, once for each time, that a wait should not yield.
func (s *coreSharing) sleepDue(now time.Duration) bool {
	if host.oneCore || int64(now) < s.sleepAt.Load() || s.sinceTaken(now) > sharingOver {
		return false
	}
	s.sleepAt.Store(int64(now + min(now-time.Duration(s.since.Load()), maxSleepGap)))
	return true
}

// yieldToPeer yields the thread at start, unless that is banned. Taken says that another thread
// ran, and only briefly.
func yieldToPeer(start time.Duration) (end time.Duration, taken bool) {
	end, _ = threadYields.try(start, yieldThread)
	if taken = end-start > emptyYield && end-start < slowYield; taken {
		sharedCore.note(end)
	}
	return end, taken
}

// peerYields is one wait's yields to a peer that may be waiting for its core. The peer may have
// several threads, so they go on while they are taken, up to maxYields.
type peerYields struct {
	since time.Duration
	left  int
	taken bool // the latest was
}

const maxYields = 8

func startPeerYields() peerYields { return peerYields{since: monotonic(), left: maxYields} }

// next yields, and reports whether to poll once more. None follows a yield that ends past limit.
func (y *peerYields) next(limit time.Duration) bool {
	if y.left == 0 {
		return false
	}
	start := y.since
	if y.left < maxYields {
		start = monotonic()
	}
	var end time.Duration
	end, y.taken = yieldToPeer(start)
	if y.left--; !y.taken || end-y.since > limit {
		y.left = 0
	}
	return true
}
