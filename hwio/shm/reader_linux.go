//go:build !tagwire_portable

package shm

import (
	"fmt"
	"sync/atomic"

	"github.com/tagwire/tagwire/hwio"
)

const (
	// One Poll stops at pollFrames, or once it has passed pollBytes.
	pollFrames = 256
	pollBytes  = ringBytes / 2

	// The reader publishes its cursor after busyLagBytes, or after idleLagBytes
	// if it has nothing to read. Either leaves room for the largest frame.
	busyLagBytes = 16 << 10
	idleLagBytes = 2 << 10
)

// reader is the receiving end of a ring.
type reader struct {
	ring     ring           // untrusted
	consumed *atomic.Uint64 // written, and never read back

	position  uint64 // of the next frame
	published uint64 // the last value of consumed
	owesWake  bool   // the writer is known to sleep
	lead      lead
	caughtUp  bool // the last Poll found nothing
}

// peek returns the next commit word, and whether it belongs to a frame. It may
// be nonsense either way.
func (r *reader) peek() (word uint64, committed bool) {
	return r.ring.peek(r.position)
}

func (m *ringMemory) peek(position uint64) (word uint64, committed bool) {
	word = atomic.LoadUint64(&m.head(position).commit)
	return word, word != 0 && uint32(word>>32) != stamp(position-ringBytes)
}

// accept checks a committed word and steps over its frame. The payload is
// intact until publish.
func (r *reader) accept(word uint64) (*hwio.Header, []byte, bool) {
	position, size := r.position, word&sizeMask
	if uint32(word>>32) != stamp(position) || size > maxPayloadBytes {
		return nil, nil, false
	}
	header, payload := &r.ring.head(position).header, r.ring.payload(position, size)
	r.step(size)
	return header, payload, true
}

// step moves past the next frame, which has size bytes of payload.
func (r *reader) step(size uint64) {
	position := r.position
	r.position = after(position, size)
	if r.position%ringBytes == 0 && atomic.LoadUint64(&r.ring.head(position).commit)&rotates != 0 {
		r.ring.rotate()
	}
}

func (r *reader) errCorrupt(word uint64) error {
	return fmt.Errorf("%w: the ring holds %#x in place of a commit word, at byte %d",
		hwio.ErrProtocol, word, r.position)
}

// lag is the room that the writer has yet to hear of.
func (r *reader) lag() uint64 { return r.position - r.published }

func (r *reader) publish() {
	r.published = r.position
	r.consumed.Store(r.position)
}
