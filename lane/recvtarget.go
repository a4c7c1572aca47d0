package lane

import (
	"bytes"
	"errors"
	"hash/maphash"
	"math"
	"sync"
	"sync/atomic"

	"github.com/tagwire/tagwire/internal/pastcache"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// PartID names one part of an incoming transfer.
type PartID struct {
	Transfer uint64
	Part     uint32
}

// RecvTargets says where incoming data goes, so that any lane can put it there
// without asking the host. The zero value is ready, for any goroutine.
type RecvTargets struct {
	mu     sync.Mutex
	open   map[PartID]*RecvTarget
	newest uint64 // of the transfers that have had a receive target
	missed uint64 // the latest transfer whose early data was dropped
}

// RecvTarget is the destination of one part.
type RecvTarget struct {
	// These never change once it is open, except by Redirect.
	id           PartID
	memory       *Source // nil for a device's
	offset, size int

	early bool // early data may land; guarded by the lock of its RecvTargets

	writers sync.RWMutex  // read-locked by each lane while it writes
	touched atomic.Uint64 // a bit for each slice that a frame has entered; see sliceLen
	landed  atomic.Int64
	seams   atomic.Uint64 // see Covered

	// A copy to a device may be slow, so a lane keeps the frames for one here.
	spill struct {
		sync.Mutex
		frames []SpilledFrame
		cost   int // bytes of memory
		err    error
	}
}

// SpilledFrame is data that has yet to be copied to Offset in its receive target's memory.
type SpilledFrame struct {
	Offset int
	Data   []byte
}

// Open makes l the destination of a part: size bytes of memory, from offset.
// The lanes borrow l until Close, and memory too unless it is a device's.
func (t *RecvTargets) Open(l *RecvTarget, id PartID, memory *Source, offset, size int) {
	l.id, l.memory, l.offset, l.size = id, nil, offset, size
	if memory.OnHost() {
		l.memory = memory
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open == nil {
		t.open = make(map[PartID]*RecvTarget)
	}
	t.open[id], t.newest = l, max(t.newest, id.Transfer)
}

// Close waits out any copy in progress. After it, no lane touches the memory.
// If that is a device's, the frames that came for it are the caller's to copy there.
func (t *RecvTargets) Close(l *RecvTarget) ([]SpilledFrame, error) {
	t.mu.Lock()
	delete(t.open, l.id)
	t.mu.Unlock()

	l.writers.Lock()
	defer l.writers.Unlock()
	return l.spill.frames, l.spill.err
}

// Landed returns how many bytes have arrived in frames.
func (l *RecvTarget) Landed() int { return int(l.landed.Load()) }

// seamSeed is secret, so that a peer cannot choose frames whose seams add up.
var seamSeed = maphash.MakeSeed()

func seam(offset uint64) uint64 { return maphash.Comparable(seamSeed, offset) }

// Count records that a frame has written n bytes at offset.
func (l *RecvTarget) Count(offset uint64, n int) {
	l.seams.Add(seam(offset+uint64(n)) - seam(offset))
	l.landed.Add(int64(n))
}

// Covered reports whether frames wrote each byte exactly once. A gap would pass
// off what the memory held before as the peer's data. Each frame adds a hash of its
// end and subtracts one of its start, so those of a whole cover cancel, in any order.
func (l *RecvTarget) Covered() bool { return l.seams.Load() == seam(uint64(l.size))-seam(0) }

// Enter returns the receive target for n bytes at offset in a part, to be left soon. It is
// nil, with no error, if the part has ended.
func (t *RecvTargets) Enter(id PartID, offset uint64, n int) (*RecvTarget, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if id.Transfer > t.newest {
		return nil, wire.Violation("data for transfer %d, which was not asked for", id.Transfer)
	}
	l := t.open[id]
	if l == nil {
		return nil, nil
	}
	if n > l.size || offset > uint64(l.size-n) {
		return nil, wire.Violation("%d bytes at offset %d of a part of %d", n, offset, l.size)
	}
	l.writers.RLock()
	if n > 0 {
		first, last := int(offset)/l.sliceLen(), (int(offset)+n-1)/l.sliceLen()
		l.touched.Or(math.MaxUint64 >> (63 - (last - first)) << first)
	}
	return l, nil
}

// sliceLen cuts the part into at most 64 slices.
func (l *RecvTarget) sliceLen() int { return l.size/64 + 1 }

// Redirect moves an open receive target in host memory to the same offset in another buffer,
// with what frames have written, or with all of it. After it, no lane touches the old one.
func (l *RecvTarget) Redirect(to *Source, all bool) {
	l.writers.Lock()
	defer l.writers.Unlock()
	from, part := l.memory, to.Bytes[l.offset:][:l.size]
	l.memory = to
	for i, at := 0, 0; at < l.size; i, at = i+1, at+l.sliceLen() {
		if all || l.touched.Load()&(1<<i) != 0 {
			_ = from.CopyOut(part[at:min(at+l.sliceLen(), l.size)], l.offset+at) // host memory cannot fail
		}
	}
}

// Leave undoes Enter.
func (l *RecvTarget) Leave() { l.writers.RUnlock() }

// Place returns the n bytes at offset, or nil if the CPU cannot address them as one slice.
func (l *RecvTarget) Place(offset uint64, n int) []byte {
	if l.memory != nil {
		if place := l.memory.Contiguous(l.offset+int(offset), n); len(place) == n {
			return place
		}
	}
	return nil
}

// spillOverhead is what a spilled frame costs beside its data, in bytes.
const spillOverhead = 64

var errSpillFull = errors.New("the data for a device came in too many frames")

// Write copies data to offset, or keeps it for [RecvTargets.Close].
func (l *RecvTarget) Write(offset uint64, data []byte) {
	if place := l.Place(offset, len(data)); place != nil {
		pastcache.CopyPiece(place, data, l.size)
		return
	}
	at := l.offset + int(offset)
	if l.memory != nil {
		_ = l.memory.CopyIn(at, data) // host memory cannot fail
		return
	}
	s := &l.spill
	s.Lock()
	defer s.Unlock()
	if s.cost += len(data) + spillOverhead; s.cost > 2*l.size+proto.FragmentSize {
		s.frames, s.err = nil, errSpillFull
	} else {
		s.frames = append(s.frames, SpilledFrame{at, bytes.Clone(data)})
	}
}
