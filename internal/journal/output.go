package journal

import (
	"fmt"

	"github.com/tagwire/tagwire/hwio"
)

// dueBatch bounds how many of the journal's own frames go in one Post.
const dueBatch = 256

var errSealed = fmt.Errorf("lane %w: it has given a token", hwio.ErrClosed)

// output is the sending half of a journal.
type output struct {
	open     bool // the lane's frames may go
	midFrame bool // the carrier refused one of them, and may hold part of it
	left     bool // the peer will read no more of them from this carrier; see Leave
	backlog  backlog
	acked    uint64 // frames that the peer is known to have

	// due is what the journal has to send for itself, a replay included. It goes
	// before the lane's next frame.
	due       []hwio.Frame
	next      int  // index in due
	ackQueued bool // due has an acknowledgement
	replaying bool // due points into the backlog, which must stay whole

	epoch  uint64 // of the latest TX token
	purged bool   // that token has had its answer

	draining bool
	drainAt  uint64 // the value of acked to report
}

func (o *output) hasDue() bool { return len(o.due) > 0 }

func (o *output) reset() {
	o.open, o.midFrame, o.left = false, false, false
	o.clearDue()
}

func (o *output) clearDue() {
	if cap(o.due) > dueBatch {
		o.due = nil
	}
	clear(o.due)
	o.due, o.next, o.ackQueued, o.replaying = o.due[:0], 0, false, false
}

// Post implements [hwio.Conn]. Without a working carrier it is full, not broken.
func (j *Journal) Post(frames []hwio.Frame) (taken int, err error) {
	o := &j.out
	if !o.open || o.hasDue() || o.backlog.full() {
		return j.postObstructed(frames)
	}
	taken, err = j.carrier.Post(frames)
	for i := range taken {
		o.backlog.add(&frames[i])
	}
	o.midFrame = taken < len(frames)
	if err != nil || !j.watch.on {
		err = j.afterPost(err)
	}
	return taken, err
}

func (j *Journal) postObstructed(frames []hwio.Frame) (taken int, err error) {
	o := &j.out
	if o.open && o.midFrame && len(frames) > 0 {
		// Nothing can pass this frame, not even the acknowledgement that the peer
		// needs if its own backlog is full.
		if taken, err = j.carrier.Post(frames[:1]); taken == 0 {
			return 0, j.afterPost(err)
		}
		o.backlog.add(&frames[0])
		o.midFrame = false
	}
	j.push()
	switch {
	case o.open && !o.hasDue() && !o.backlog.full():
		more, err := j.Post(frames[taken:])
		return taken + more, err
	case j.err != nil:
		return taken, j.err
	case !o.open && j.report == nil:
		return taken, errSealed
	}
	return taken, nil
}

// afterPost hides a carrier's error until Poll has read what had arrived.
func (j *Journal) afterPost(err error) error {
	j.noteActivity()
	if err != nil && j.report != nil {
		j.fail(err)
		return nil
	}
	return err
}

// fail stops all output on the carrier.
func (j *Journal) fail(err error) {
	if j.fault == nil {
		j.fault = err
	}
	j.out.reset()
	j.bell.Heat()
}

// Abandon implements [hwio.Conn].
func (j *Journal) Abandon() {
	if j.out.midFrame {
		j.out.midFrame = false
		j.carrier.Abandon()
	}
}

// queue makes a frame of the journal's own due.
func (j *Journal) queue(f hwio.Frame) {
	if j.carrier != nil && j.fault == nil {
		j.out.due = append(j.out.due, f)
		j.bell.Heat()
	}
}

// acknowledge tells the peer what has arrived, unless that is about to be said.
func (j *Journal) acknowledge(flags uint8) {
	if j.in.open && !j.out.ackQueued {
		j.queue(hwio.Frame{Header: hwio.Header{Kind: kindAck, Flags: flags, A: j.in.count}})
		j.out.ackQueued, j.in.unacked = true, 0
	}
}

func (j *Journal) acknowledgeIfDue() {
	if j.in.unacked >= j.in.ackAt {
		j.acknowledge(0)
	}
}

// push sends a batch of what is due.
func (j *Journal) push() {
	o := &j.out
	if !o.hasDue() || o.midFrame {
		return
	}
	o.open = o.open && !o.left
	taken, err := j.carrier.Post(o.due[o.next:min(o.next+dueBatch, len(o.due))])
	o.next += taken
	switch {
	case err != nil:
		j.fail(err)
	case o.next == len(o.due):
		o.clearDue()
		o.backlog.release(o.acked)
		j.acknowledgeIfDue() // no poll need follow, and the last may have left with an old count
	}
}

// onAck lets go of the first n frames.
func (j *Journal) onAck(n uint64) error {
	o := &j.out
	if n < o.acked || n > o.backlog.count {
		return violation("%d frames acknowledged, after %d, of %d sent", n, o.acked, o.backlog.count)
	}
	o.acked = n
	if !o.replaying {
		o.backlog.release(n)
	}
	j.checkDrained()
	return nil
}

// drain has the manager told once the peer has all that was sent until now. From
// here on the journal acknowledges every frame, since the peer drains too.
func (j *Journal) drain() {
	j.out.draining, j.out.drainAt, j.in.ackAt = true, j.out.backlog.count, 1
	j.acknowledge(0)
	j.push()
	j.checkDrained()
}

func (j *Journal) checkDrained() {
	if o := &j.out; o.draining && o.acked >= o.drainAt {
		o.draining = false
		j.report(Drained{})
	}
}
