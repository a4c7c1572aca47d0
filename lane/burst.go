package lane

import (
	"time"
)

// Where a Post costs a system call, messages share one without a timer.
//
// A blocking send waits for the goroutines that are about to run, since they are
// likely to send too. The first of them to poll writes for all.
//
// Async sends that come within burstGap of each other are a burst. Its first
// loneSends leave one by one, as a header and its body should, and the rest in batches.
const (
	burstGap  = 2 * time.Microsecond
	loneSends = 2
	// maxCompanions ends a batch of blocking sends, so that the peer can work on it
	// while the next is made.
	maxCompanions = 31
	// Up to maxAloneSends leave at once after one has waited in vain, as it does where each
	// goroutine has a peer of its own. trustedBatches in a row halve their number.
	maxAloneSends  = 64
	trustedBatches = 2
)

// Batches reports whether Corks, Cork and NoteAsync apply to the lane. They let messages
// that follow each other closely share a system call.
func (l *Lane) Batches() bool { return l.direct && l.caps.Syscalls }

// NoteAsync follows the TryPost or Post of a message whose sender does not wait.
func (l *Lane) NoteAsync() {
	if l.out.queue.Len() > 0 {
		defer l.ref.Supervise()
		l.transmit() // now, since a burst is timed from the end of the system call
	}
	if l.out.burst++; l.out.burst >= loneSends {
		l.out.burstAt = l.ref.Now()
	}
}

// Corks reports whether the next message should wait for others. Async says that
// its sender does not wait for it.
func (l *Lane) Corks(async bool) bool {
	if async {
		return l.out.burst >= loneSends && l.burstGoesOn()
	}
	o := &l.out
	if !l.ref.CQ().OthersReady() || o.corked >= maxCompanions || o.alone.Skip() {
		return false
	}
	o.hopeful = true
	return true
}

func (l *Lane) burstGoesOn() bool {
	return l.out.corked > 0 || l.ref.Now()-l.out.burstAt < burstGap
}

// Cork is Post for such a message, which waits until its batch is full or the CQ
// is next polled.
func (l *Lane) Cork(p *Packet) {
	o := &l.out
	if !l.push(p) {
		return
	}
	l.bell.Heat() // each time, since the lane may have slept after a revocation
	o.corked++
	o.corkedBytes += len(p.Payload)
	if o.corked >= maxBatchFrames || o.corkedBytes >= maxBatchBytes {
		l.ref.CQ().Poll() // a sender that never waits must still see its credit arrive
	}
}

// PostWithNext is Post for a frame that is not worth a system call of its own, nor waking the
// peer. It leaves with the next frame, or when the CQ is next polled.
func (l *Lane) PostWithNext(p *Packet) {
	if !l.Batches() {
		l.Post(p)
	} else if l.push(p) {
		l.bell.Heat()
	}
}

// uncork comes before the queue is written.
func (o *outgoing) uncork() {
	switch {
	case !o.hopeful:
	case o.queue.Len() == 1:
		o.alone.Failed(maxAloneSends)
	case o.queue.Len() > 1:
		o.alone.Succeeded(trustedBatches)
	}
	o.corked, o.corkedBytes, o.hopeful = 0, 0, false
}
