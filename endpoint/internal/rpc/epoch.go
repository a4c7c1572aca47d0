package rpc

import (
	"time"

	"github.com/tagwire/tagwire/actors"
)

// maxEpochAge is how long a change of the wall clock may go unnoticed. Deadlines run on the
// monotonic one regardless.
const maxEpochAge = 100 * time.Millisecond

// epoch is a recent moment on both the actors' clock and the program's. It spares each
// request two readings of a clock.
type epoch struct {
	actors  time.Duration
	program time.Time
}

// timeAt converts a time on ref's clock, which has lately shown recent.
func (e *epoch) timeAt(t, recent time.Duration, ref *actors.Ref) time.Time {
	if e.program.IsZero() || recent-e.actors > maxEpochAge {
		// In this order, a pause between the two can make a deadline late, but never early.
		e.actors = ref.Now()
		e.program = time.Now()
	}
	return e.program.Add(t - e.actors)
}
