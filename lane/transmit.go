package lane

import (
	"time"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/backoff"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/proto/wire"
)

const (
	// A batch ends at whichever of these it reaches first.
	maxBatchFrames = 256
	maxBatchBytes  = 256 << 10
	// batchesPerPass bounds one transmit, so that other lanes get their turn.
	batchesPerPass = 4
	// maxQueued bounds the packets on a lane. It allows for all that each side
	// can have announced; past it, the peer asks without reading answers.
	maxQueued = 2 * wire.Spaces * wire.MaxAnnounced
)

// outgoing is a lane's single queue of frames. Large transfers have at most maxChunk
// bytes in it, so that small frames pass between their chunks.
type outgoing struct {
	queue    fifo.Queue[*Packet]
	batch    []hwio.Frame // scratch
	sent     []*Packet    // scratch
	lone     [1]hwio.Frame
	chunked  int   // bytes of the data frames in queue, with their framing
	turnSent int   // bytes since the front of lane.sending got there
	full     bool  // the connection refused the front of queue, and may hold part of it
	deferred bool  // a Flush is due in this turn
	err      error // from Post; reported once the input has been read

	burst       int           // async sends since the lane was last polled
	burstAt     time.Duration // the end of the latest
	corked      int           // packets held for more of the burst
	corkedBytes int
	hopeful     bool            // a blocking send is among them
	alone       backoff.Skipper // see maxAloneSends
}

// TryPost sends a frame at once, if nothing is queued and the lane shares the
// host's turn. If it fails, the host must next post that frame, or else call Forgo.
func (l *Lane) TryPost(h hwio.Header, payload []byte) bool {
	o := &l.out
	if !l.direct || o.queue.Len() > 0 || !l.canPost() {
		return false
	}
	defer l.ref.Supervise()
	frame := &o.lone[0]
	frame.Header, frame.Payload = h, payload
	taken, err := l.conn.Post(o.lone[:])
	if l.caps.Syscalls {
		l.ref.MadeSyscall()
	}
	if frame.Payload = nil; taken == 0 {
		l.stall(err)
		return false
	}
	o.full = false
	l.counters.FramesSent++
	l.counters.BytesSent += uint64(len(payload))
	return true
}

// Forgo abandons the frame that TryPost has just refused, if there is one.
func (l *Lane) Forgo() {
	if l.Full() && l.out.queue.Len() == 0 {
		l.abandonFrame()
	}
}

// Full reports whether the lane shares the host's turn, and waits for room in its connection.
func (l *Lane) Full() bool { return l.direct && l.out.full }

func (l *Lane) enqueue(p *Packet) {
	if l.push(p) {
		l.deferTransmit()
	}
}

func (l *Lane) push(p *Packet) bool {
	if l.closed {
		l.giveBack(p, false)
		return false
	}
	p.Queued.Item = p
	l.out.queue.Push(&p.Queued)
	if l.out.queue.Len() > maxQueued {
		l.fail(wire.Violation("the peer has left %d frames unread", maxQueued))
	}
	return true
}

// unqueue takes p back, unless it has left.
func (l *Lane) unqueue(p *Packet) bool {
	o := &l.out
	if o.full && o.queue.Front() == &p.Queued {
		l.abandonFrame()
	}
	return o.queue.Remove(&p.Queued)
}

// abandonFrame voids the frame that the connection last refused, of which a part may have left.
func (l *Lane) abandonFrame() {
	if !l.closed {
		defer l.ref.Supervise() // the caller has a packet or a stripe in hand, and must give it back
		l.out.full = false
		l.conn.Abandon()
		l.bell.Heat()
	}
}

func (l *Lane) deferTransmit() {
	if !l.out.deferred && !l.out.full {
		l.out.deferred = true
		l.ref.Defer((*laneActor)(l))
	}
}

func (a *laneActor) Flush() {
	a.out.deferred = false
	(*Lane)(a).transmit()
}

func (l *Lane) hasOutput() bool { return l.out.queue.Len() > 0 || l.sending.Len() > 0 }

func (l *Lane) canPost() bool { return l.bell != nil && !l.broken && !l.closed && l.out.err == nil }

// resumeOutput is the sending half of a poll.
func (l *Lane) resumeOutput() (moved bool) {
	o := &l.out
	if o.corked == 0 {
		o.burst = 0
		return l.hasOutput() && !o.deferred && l.transmit()
	}
	moved = l.transmit()
	o.burstAt = l.ref.Now()
	return moved
}

// transmit posts a few batches, and leaves the rest to the next poll.
func (l *Lane) transmit() (moved bool) {
	o := &l.out
	o.uncork()
	for range batchesPerPass {
		if !l.canPost() {
			return moved
		}
		if l.queueChunks() && !o.full {
			// The stripe's next stage is in the mailbox; let its frame join this batch.
			l.deferTransmit()
			return true
		}
		if o.queue.Len() == 0 {
			return moved
		}
		moved = l.postBatch() || moved
		if o.full {
			return moved
		}
	}
	if l.hasOutput() {
		l.bell.Heat()
	}
	return moved
}

func (l *Lane) postBatch() (moved bool) {
	o := &l.out
	batch, bytes, limit := o.batch[:0], 0, maxBatchFrames
	if o.full {
		limit = 1 // it is probably still full, so a whole batch would be wasted
	}
	for next := o.queue.Front(); next != nil && len(batch) < limit && bytes <= maxBatchBytes; next = next.Next() {
		batch = append(batch, next.Item.Frame)
		bytes += len(next.Item.Payload)
	}
	taken, err := l.conn.Post(batch)
	o.full = false
	if taken < len(batch) {
		l.stall(err)
	}
	clear(batch)
	o.batch = batch

	// Owners may post and revoke when their packets return, so all that left
	// must be out of the queue before the first of them hears.
	sent := o.sent[:0]
	for range taken {
		p := o.queue.Pop()
		l.counters.BytesSent += uint64(len(p.Payload))
		l.ref.Moved(len(p.Payload))
		sent = append(sent, p)
	}
	l.counters.FramesSent += uint64(taken)
	for _, p := range sent {
		l.giveBack(p, true)
	}
	clear(sent)
	o.sent = sent
	return taken > 0
}

// stall notes that the connection is full, or has failed with err.
func (l *Lane) stall(err error) {
	l.out.full, l.out.err = err == nil, err
	l.bell.Heat()
}
