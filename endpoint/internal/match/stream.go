package match

import (
	"sync"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/sizepool"
	"github.com/tagwire/tagwire/proto/wire"
)

// A subscription that one peer streams to takes batches in place from that peer's ring,
// under one hold of the lock.

const (
	// streamRun is how many messages in a row from one peer show that no other is streaming.
	// It is more than one poll brings.
	streamRun = 96
	// batchLen bounds the messages of a batch, and maxSlotBytes those that get its slots.
	batchLen     = 128
	maxSlotBytes = 1 << 10
)

// push hands the sink a whole message.
func (s *Subscription) push(tag uint64, from *Peer, b *Buffer) {
	if from != s.runFrom {
		s.runFrom, s.run = from, 0
	}
	s.run++
	s.sink.Push(tag, from, b)
}

// Streamer returns the peer that has been sending to s with no other in between, or nil.
func (s *Subscription) Streamer() *Peer {
	if s.run < streamRun {
		return nil
	}
	return s.runFrom
}

// TakeBatch pushes the messages at the head of p's ring, and reports whether there were
// any. It takes the turn and the lock.
func (s *Subscription) TakeBatch(p *Peer) (took bool) {
	m, ring := p.Matcher, &p.inPlace
	if !ring.usable.Load() || !ring.cq.Enter() {
		return false
	}
	defer ring.cq.Leave()
	if ring.pollDue(batchWork) || ring.stopped {
		return false
	}
	m.mu.Lock()
	took = s.pushInPlace(p)
	err := p.settle()
	if m.Unlock(); err != nil {
		p.Host.Violated(err)
	}
	return took
}

func (s *Subscription) pushInPlace(p *Peer) (took bool) {
	m, ring := p.Matcher, &p.inPlace
	slots := spareSlots.Get().(*[batchLen]slot)
	defer spareSlots.Put(slots)
	for i := 0; i < batchLen && !ring.stopped; i++ {
		tag, payload := ring.lane.PeekMessage(0)
		if payload == nil || len(payload) > min(m.MaxMessage, wire.MaxEager) || p.postedFor(hwio.Header{A: tag}) != s.op || !s.keepsUp() {
			break
		}
		s.sink.Push(tag, p, slots[i].fill(payload))
		ring.skip(len(payload))
		took = true
	}
	return took
}

// slot keeps a buffer for one place in batch after batch. Releasing it then costs no trip
// through the pool, which is a quarter of a small message's time.
type slot struct {
	buffer *Buffer
	lentAs uint32 // its generation, until the program releases it
}

var spareSlots = sync.Pool{New: func() any { return new([batchLen]slot) }}

// fill is NewBuffer. It uses the slot unless the payload is too large, or the program
// still has the last one.
func (s *slot) fill(payload []byte) *Buffer {
	b, n := s.buffer, len(payload)
	switch {
	case n > maxSlotBytes || b != nil && b.Generation() == s.lentAs:
		return NewBuffer(payload)
	case b == nil || cap(b.buf) < n:
		b = &Buffer{buf: make([]byte, sizepool.Capacity(n)), inSlot: true}
		s.buffer = b
	}
	b.buf, s.lentAs = append(b.buf[:0], payload...), b.Generation()
	return b
}
