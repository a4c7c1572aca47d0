// Package backoff spaces out retries.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Pauses double from First, usually up to Last.
const (
	First = 2 * time.Millisecond
	Last  = 250 * time.Millisecond
)

// Pause returns how long to wait after failures+1 attempts, with no jitter.
func Pause(failures int, limit time.Duration) time.Duration {
	return min(First<<min(failures, 30), limit)
}

// AfterRefusal returns how long to do without something that was refused, given the last such
// pause or 0. It doubles from 100 ms to a minute.
func AfterRefusal(last time.Duration) time.Duration {
	return min(max(2*last, 100*time.Millisecond), time.Minute)
}

// Sleeper pauses for longer each time. The zero value is ready.
type Sleeper struct{ failures int }

// Next returns between half of the next pause and all of it, so that peers which
// started together drift apart.
func (s *Sleeper) Next() time.Duration {
	half := Pause(s.failures, Last) / 2
	s.failures++
	return half + rand.N(half)
}

// Sleep waits for as long as Next says. It returns early if ctx ends.
func (s *Sleeper) Sleep(ctx context.Context) {
	select {
	case <-time.After(s.Next()):
	case <-ctx.Done():
	}
}
