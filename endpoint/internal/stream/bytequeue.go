package stream

import (
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/internal/sizepool"
)

// A byteQueue's blocks are as large as what it holds, between these sizes.
const (
	minBlock = 1 << 10
	maxBlock = 64 << 10
)

type block struct {
	link fifo.Link[*block]
	buf  []byte
}

var blocks sizepool.Pool[block]

// newBlock returns an empty block with room for n bytes.
func newBlock(n int) *block {
	b := blocks.Get(n)
	if b == nil {
		b = &block{buf: make([]byte, 0, sizepool.Capacity(n))}
		b.link.Item = b
	}
	return b
}

func (b *block) recycle() {
	b.buf = b.buf[:0]
	blocks.Put(b, cap(b.buf))
}

// byteQueue holds a stream's unread bytes in pooled blocks. Every block but the
// last is full, so tiny frames waste no memory, and an empty queue holds none.
type byteQueue struct {
	blocks fifo.Queue[*block]
	last   *block
	offset int // in the first block
	len    int
}

func (q *byteQueue) write(data []byte) {
	q.len += len(data)
	for len(data) > 0 {
		b := q.last
		if b == nil || len(b.buf) == cap(b.buf) {
			b = newBlock(min(max(q.len, minBlock), maxBlock))
			q.last = b
			q.blocks.Push(&b.link)
		}
		n := min(len(data), cap(b.buf)-len(b.buf))
		b.buf, data = append(b.buf, data[:n]...), data[n:]
	}
}

func (q *byteQueue) read(p []byte) (n int) {
	for n < len(p) && q.len > 0 {
		b := q.blocks.Front().Item
		copied := copy(p[n:], b.buf[q.offset:])
		n, q.offset, q.len = n+copied, q.offset+copied, q.len-copied
		if q.offset == len(b.buf) {
			q.offset = 0
			q.blocks.Pop().recycle()
		}
	}
	if q.len == 0 {
		q.last = nil
	}
	return n
}

func (q *byteQueue) clear() {
	for q.blocks.Len() > 0 {
		q.blocks.Pop().recycle()
	}
	*q = byteQueue{}
}
