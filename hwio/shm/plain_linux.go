//go:build !tagwire_portable

package shm

import (
	"sync/atomic"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/hwio/internal/race"
)

// Short cuts through Post and Poll for one plain frame: one whose header has
// only Kind and A. A lane looks for these methods. Each declines, having done
// nothing, whatever is out of the ordinary.

// PostPlain posts a plain frame that fits in one cache line, if the ring is known
// to have room.
func (c *conn) PostPlain(kind uint8, a uint64, payload []byte) bool {
	w := &c.tx
	position, next := w.position, w.position+lineBytes
	if len(payload) > int(lineBytes-headBytes) || next > w.limit || c.postErr != nil {
		return false
	}
	if w.streak++; w.streak > streamFrames {
		if orderedStores && !w.unfenced {
			c.setUnfenced(true)
		}
		if position+aheadBytes < w.limit {
			prefetchForWrite(w.ring.head(position + aheadBytes))
		}
	}
	w.position = next
	if w.stale.take(next) {
		w.ring.head(next).commit = 0
	}
	line := w.ring.line(position)
	if len(payload) == 8 { // too short to be worth a call
		*(*[8]byte)(line.payload[:]) = [8]byte(payload)
	} else {
		copy(line.payload[:], payload)
	}
	line.header = hwio.Header{Kind: kind, A: a}
	race.Sync()
	w.commit(&line.frameHead, commitWord(position, uint64(len(payload)))|lastOfRun)
	if c.peerAwaits(hwio.Readable) {
		c.ringPeer()
	}
	return true
}

// PeekPlain returns the next frame if it is plain and of that kind, and leaves it
// in the ring. If there is none yet, it looks again up to spins times. The
// payload is nil if it declines.
func (c *conn) PeekPlain(kind uint8, spins int) (a uint64, payload []byte) {
	if c.pollErr != nil || c.armed != 0 {
		return 0, nil
	}
	position := c.rx.position
	head := c.rx.ring.head(position)
	word := atomic.LoadUint64(&head.commit)
	for ; uint32(word>>32) != stamp(position); word = atomic.LoadUint64(&head.commit) {
		if spins--; spins < 0 {
			return 0, nil
		}
	}
	race.Sync()
	h, size := &head.header, word&sizeMask
	if size > maxPayloadBytes || h.Kind != kind || uint32(h.Flags)|uint32(h.Code)|h.Aux != 0 {
		return 0, nil
	}
	return h.A, c.rx.ring.payload(position, size)
}

// SkipPlain consumes the frame that PeekPlain returned, with a payload of size bytes.
func (c *conn) SkipPlain(size int) {
	c.tx.streak = 0
	c.rx.position = after(c.rx.position, uint64(size))
	if c.rx.lag() >= busyLagBytes {
		c.publish()
	}
}
