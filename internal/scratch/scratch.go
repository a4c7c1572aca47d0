// Package scratch recycles buffers of host memory that are needed for one copy.
package scratch

import "github.com/tagwire/tagwire/internal/sizepool"

// maxPooled is the largest buffer that is reused, in bytes.
const maxPooled = 16 << 20

// Buffer belongs to whoever got it, until Free.
type Buffer struct{ Bytes []byte }

var pool sizepool.Pool[Buffer]

// Get returns a buffer of n bytes, which are not cleared.
func Get(n int) *Buffer {
	if n > maxPooled {
		return &Buffer{make([]byte, n)}
	}
	if b := pool.Get(n); b != nil {
		b.Bytes = b.Bytes[:n]
		return b
	}
	return &Buffer{make([]byte, n, sizepool.Capacity(n))}
}

// Clone returns a buffer with a copy of data.
func Clone(data []byte) *Buffer {
	b := Get(len(data))
	copy(b.Bytes, data)
	return b
}

// Join returns a buffer with a copy of the pieces, which have size bytes in all.
func Join(pieces [][]byte, size int) *Buffer {
	type word = [8]byte
	b := Get(size)
	rest := b.Bytes
	for _, piece := range pieces {
		if n := len(piece); n >= 8 && n <= 16 { // a call of memmove would take longer than the copy
			*(*word)(rest), *(*word)(rest[n-8:]) = word(piece), word(piece[n-8:])
		} else {
			copy(rest, piece)
		}
		rest = rest[len(piece):]
	}
	return b
}

// Free gives b back. It does nothing for nil.
func (b *Buffer) Free() {
	if b != nil && cap(b.Bytes) <= maxPooled {
		pool.Put(b, cap(b.Bytes))
	}
}
