//go:build !tagwire_portable

package shm

import "time"

// A reader on the heels of a stream fetches lines that the writer is about to fill,
// and the writer then waits to get each one back. So a reader that catches up with a
// dense stream lets it run ahead. That adds at most maxLead to a message's latency,
// and about a tenth to the time of a burst.
const (
	maxLead = 8 * time.Microsecond
	// leadPerFrame is how much lead each frame of a stream earns.
	leadPerFrame = 8 * time.Nanosecond
	// denseGap is the longest time between the frames of a dense stream.
	denseGap = 500 * time.Nanosecond
)

// lead is a reader's view of a stream. The zero value means that there is none.
type lead struct {
	run      int           // frames since the reader last caught up
	caughtUp time.Duration // when that was
	given    time.Duration // how long it waited then
}

var epoch = time.Now()

// next returns how long to wait, for a reader that has caught up.
func (l *lead) next(now time.Duration) time.Duration {
	if run := time.Duration(l.run); now-l.caughtUp > run*denseGap {
		l.given = 0
	} else {
		l.given = min(l.given+run*leadPerFrame, maxLead)
	}
	l.run, l.caughtUp = 0, now
	return l.given
}

// allow waits, without touching the ring.
func (l *lead) allow() {
	if l.run == 0 {
		return
	}
	now := time.Since(epoch)
	for until := now + l.next(now); now < until; {
		now = time.Since(epoch)
	}
}
