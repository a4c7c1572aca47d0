package failover

import (
	"sync"

	"github.com/tagwire/tagwire/hwio"
)

const (
	// maxBacklog bounds the memory of a lane's unacknowledged frames, give or take
	// one batch. Past it, the lane is full until the peer acknowledges some.
	maxBacklog = 8 << 20
	// ackBytes is how many bytes of records a receiver lets pass unacknowledged.
	// With the blocks that they can pin, it must stay far below maxBacklog.
	ackBytes = 64 << 10
)

// blockSizes are for an idle lane's heartbeats, for small frames, and for any frame.
var blockSizes = [...]int{512, 32 << 10, maxPayload + 4<<10}

var spareBlocks [len(blockSizes)]sync.Pool

// block is a run of records.
type block struct {
	records []byte
	class   int    // index in blockSizes
	first   uint64 // how many frames came before
	next    *block
}

// backlog keeps frames until they are acknowledged. It frees whole blocks, so an
// acknowledgement costs nothing for each frame.
type backlog struct {
	room       []byte // the unused end of tail
	count      uint64 // frames ever added
	held       int    // bytes of blocks
	head, tail *block
}

func (b *backlog) full() bool { return b.held >= maxBacklog }

func (b *backlog) add(f *hwio.Frame) {
	size := recordHeader + len(f.Payload)
	if size > len(b.room) {
		b.grow(size)
	}
	putRecord(b.room[:size], &f.Header, f.Payload)
	b.room = b.room[size:]
	b.count++
}

func (b *backlog) grow(size int) {
	class := len(blockSizes) - 1
	switch {
	case b.tail == nil && size <= blockSizes[0]:
		class = 0
	case size <= blockSizes[1]/4:
		class = 1
	}
	next, _ := spareBlocks[class].Get().(*block)
	if next == nil {
		next = &block{records: make([]byte, blockSizes[class]), class: class}
	}
	next.first = b.count
	if b.tail == nil {
		b.head = next
	} else {
		b.tail.next = next
	}
	b.tail, b.room = next, next.records
	b.held += len(next.records)
}

// end returns how many frames came before the block that follows k.
func (b *backlog) end(k *block) uint64 {
	if k.next == nil {
		return b.count
	}
	return k.next.first
}

// release frees the blocks that hold only the first n frames.
func (b *backlog) release(n uint64) {
	for b.head != nil && b.end(b.head) <= n {
		k := b.head
		b.head, k.next = k.next, nil
		b.held -= len(k.records)
		spareBlocks[k.class].Put(k)
	}
	if b.head == nil {
		b.tail, b.room = nil, nil
	}
}

// after yields the frames that follow the first n. Their payloads are valid
// until release.
func (b *backlog) after(n uint64, yield func(hwio.Frame)) {
	for k := b.head; k != nil; k = k.next {
		records := k.records
		for i, end := k.first, b.end(k); i < end; i++ {
			var f hwio.Frame
			if f, records = nextRecord(records); i >= n {
				yield(f)
			}
		}
	}
}
