package endpoint

import (
	"runtime"
	"time"
)

// A channel cannot say when it has room, and what an Inbox takes must fit in it. A reader that
// releases its last message refills the channel itself: see topUp. Since it need not, a full
// Inbox with a backlog is also looked at, the more rarely the longer its reader has been slow.
const (
	// refillSpins yields come first, for a reader that has been fast.
	refillSpins = 200
	// A pause is one part in refillShare of that time, which bounds what it can cost the reader.
	refillShare    = 16
	minRefillPause = 50 * time.Microsecond
	maxRefillPause = time.Second
)

// readerPace tells a slow reader from one that takes half of its channel between two looks.
type readerPace struct {
	read, unread int       // messages, at the latest note
	slowSince    time.Time // zero if it is fast
}

// note records how many messages the reader has taken in all, and has yet to take.
func (p *readerPace) note(read, unread int) (fast bool) {
	if fast = 2*(read-p.read) >= p.unread; fast {
		p.slowSince = time.Time{}
	}
	p.read, p.unread = read, unread
	return fast
}

// judge is note for a reader that has been given some time.
func (p *readerPace) judge(now time.Time, read, unread int) {
	if !p.note(read, unread) && p.slowSince.IsZero() {
		p.slowSince = now
	}
}

// pause is the time until the next look, or 0 for a fast reader.
func (p *readerPace) pause(now time.Time) time.Duration {
	if p.slowSince.IsZero() {
		return 0
	}
	return min(max(now.Sub(p.slowSince)/refillShare, minRefillPause), maxRefillPause)
}

func (s *inboxSink) AwaitRoom() {
	if !s.refilling {
		s.refilling = true
		unread := len(s.ch)
		s.pace.note(s.pushed-unread, unread)
		go s.refill(s.pace.pause(time.Now()), s.selfFed)
	}
}

// refill waits until the reader has taken something, and seeks again.
func (s *inboxSink) refill(pause time.Duration, selfFed bool) {
	if pause == 0 && !selfFed {
		for half, spins := len(s.ch)/2, 0; spins < refillSpins && len(s.ch) > half; spins++ {
			runtime.Gosched()
		}
	}
	for full := true; full; pause, full = s.lookForRoom() {
		if pause > 0 {
			select {
			case <-time.After(pause):
			case <-s.ended:
			}
		}
	}
}

// lookForRoom seeks again, unless the Inbox is still full.
func (s *inboxSink) lookForRoom() (pause time.Duration, full bool) {
	s.matcher.Lock()
	defer s.matcher.Unlock()
	now, unread := time.Now(), len(s.ch)
	s.pace.judge(now, s.pushed-unread, unread)
	if s.sub.Over() == nil && !s.sub.HasRoom() {
		return max(s.pace.pause(now), minRefillPause), true
	}
	s.refilling = false
	s.sub.Seek()
	return 0, false
}
