//go:build !tagwire_portable

package shm

import (
	"sync/atomic"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/race"
)

// These write and read one inline frame in place: see hwio.InlineConn. Each declines,
// having done nothing, whatever is out of the ordinary.

// PostInline posts an inline frame, if the ring has room.
func (c *conn) PostInline(kind uint8, code uint16, a uint64, payload []byte) bool {
	w := &c.tx
	position, size := w.position, uint64(len(payload))
	next := after(position, size)
	if size > maxPayloadBytes || c.postErr != nil || next > w.limit && (w.refresh() != nil || next > w.limit) {
		return false
	}
	if orderedStores && !w.unfenced && w.streak >= streamFrames {
		c.setUnfenced(true)
	}
	head, word := w.fill(position, next, payload)
	h := &head.header
	h.Kind, h.Flags, h.Code, h.Aux, h.A, h.B = kind, 0, code, 0, a, 0
	w.position = next
	c.rx.lead = lead{}
	race.Sync()
	w.commit(head, word|lastOfRun)
	if c.peerAwaits(hwio.Readable) {
		c.ringReader()
	}
	return true
}

// PeekInline returns the next frame if it is inline and of that kind, and leaves it
// in the ring. If there is none yet, it looks again up to spins times. The
// payload is nil if it declines.
func (c *conn) PeekInline(kind uint8, spins int) (a uint64, payload []byte) {
	if c.pollErr != nil || c.armed != 0 {
		return 0, nil
	}
	position := c.rx.position
	head := c.rx.ring.head(position)
	if spins > 0 {
		c.rx.lead.allow()
	}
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

// SkipInline consumes the frame that PeekInline returned, with a payload of size bytes.
func (c *conn) SkipInline(size int) {
	c.tx.streak = 0
	c.rx.lead.run++
	c.rx.step(uint64(size))
	if c.rx.lag() >= busyLagBytes {
		c.publish()
	}
}

// Drained reports whether the ring is empty, and the connection sound.
func (c *conn) Drained() bool {
	_, committed := c.rx.peek()
	return !committed && c.endErr == nil && c.pollErr == nil
}
