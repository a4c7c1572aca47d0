package lane

import (
	"time"

	"github.com/tagwire/tagwire/internal/link"
)

// Where a Post costs a system call, async sends that come within burstGap of
// each other are a burst. Its first loneSends leave one by one, as a header and
// its body should, and the rest in batches.
const (
	burstGap  = 2 * time.Microsecond
	loneSends = 2
)

func (l *lane) Batches() bool { return l.direct && l.caps.Syscalls }

func (l *lane) NoteAsync() {
	if l.out.queue.Len() > 0 {
		defer l.ref.Supervise()
		l.transmit() // now, since a burst is timed from the end of the system call
	}
	if l.out.burst++; l.out.burst >= loneSends {
		l.out.burstAt = l.ref.Now()
	}
}

func (l *lane) InBurst() bool { return l.out.burst >= loneSends && l.burstGoesOn() }

func (l *lane) burstGoesOn() bool {
	return l.out.corked > 0 || l.ref.Now()-l.out.burstAt < burstGap
}

func (l *lane) Cork(p *link.Packet) {
	o := &l.out
	if !l.push(p) {
		return
	}
	if o.corked == 0 {
		l.bell.Heat()
	}
	o.corked++
	o.corkedBytes += len(p.Payload)
	if o.corked >= maxBatchFrames || o.corkedBytes >= maxBatchBytes {
		l.ref.CQ().Poll() // a sender that never waits must still see its credit arrive
	}
}
