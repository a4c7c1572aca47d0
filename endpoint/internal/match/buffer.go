package match

import (
	"sync/atomic"

	"github.com/tagwire/tagwire/internal/sizepool"
	"github.com/tagwire/tagwire/proto/wire"
)

// Buffer is the bytes of a message, and all that a program holds of one. A message that
// never waits in the queue has no [Unexpected] around it, so a program that keeps its
// messages leaves little garbage.
type Buffer struct {
	buf    []byte // meta, then the payload unless it is announced
	meta   int
	framed bool

	// These never change. They say where it goes when it is released.
	inSlot bool
	home   *Unexpected // that it is part of, or nil

	// generation counts its releases, so that a stale holder cannot recycle it again.
	generation atomic.Uint32
}

var buffers sizepool.Pool[Buffer]

// NewBuffer copies an eager payload that has no meta.
func NewBuffer(payload []byte) *Buffer {
	b := buffers.Get(len(payload))
	if b == nil {
		b = &Buffer{buf: make([]byte, sizepool.Capacity(len(payload)))}
	}
	b.buf = append(b.buf[:0], payload...)
	return b
}

// Meta returns what came before the payload: frame lengths, or a request's header.
func (b *Buffer) Meta() []byte { return b.buf[:b.meta] }

// Payload returns the payload of a whole message.
func (b *Buffer) Payload() []byte { return b.buf[b.meta:len(b.buf):len(b.buf)] }

// Capacity returns the buffer's memory, in bytes.
func (b *Buffer) Capacity() int { return cap(b.buf) }

// FrameLens returns the lengths of the frames in a payload of size bytes, or nil if the
// message is not framed.
func (b *Buffer) FrameLens(size int) []int {
	if !b.framed {
		return nil
	}
	lengths, _ := wire.ParseLengths([]int{}, b.Meta(), size) // checked on arrival
	return lengths
}

// Generation changes with each Release.
func (b *Buffer) Generation() uint32 { return b.generation.Load() }

// Release frees the buffer, for a holder that may be stale. It is safe from any goroutine,
// and reports whether the buffer was still of that generation.
func (b *Buffer) Release(generation uint32) bool {
	switch {
	case !b.generation.CompareAndSwap(generation, generation+1):
		return false
	case b.home != nil:
		b.home.Recycle()
	case !b.inSlot:
		buffers.Put(b, cap(b.buf))
	}
	return true
}
