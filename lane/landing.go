package lane

import (
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto"
)

// PartID names one part of an incoming transfer.
type PartID struct {
	Transfer uint64
	Part     uint32
}

// Landings says where incoming data goes, so that any lane can put it there
// without asking the host. The zero value is ready, for any goroutine.
type Landings struct {
	mu     sync.Mutex
	open   map[PartID]*Landing
	newest uint64 // of the transfers that have had a landing
}

// Landing is the destination of one part.
type Landing struct {
	id           PartID
	memory       *memh.Hold
	offset, size int

	writers sync.RWMutex // read-locked by each lane while it writes
	landed  atomic.Int64
	seams   atomic.Uint64         // see Covered
	failure atomic.Pointer[error] // the first copy that failed
}

// Open makes l the destination of a part: size bytes of memory, from offset.
// The lanes borrow both until Close.
func (t *Landings) Open(l *Landing, id PartID, memory *memh.Hold, offset, size int) {
	l.id, l.memory, l.offset, l.size = id, memory, offset, size
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open == nil {
		t.open = make(map[PartID]*Landing)
	}
	t.open[id], t.newest = l, max(t.newest, id.Transfer)
}

// Close waits out any copy in progress. After it, no lane touches the memory.
// It returns the error of the first copy that failed.
func (t *Landings) Close(l *Landing) error {
	t.mu.Lock()
	delete(t.open, l.id)
	t.mu.Unlock()

	l.writers.Lock()
	defer l.writers.Unlock()
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Landed returns how many bytes have arrived in frames.
func (l *Landing) Landed() int { return int(l.landed.Load()) }

// seamSeed is secret, so that a peer cannot choose frames whose seams add up.
var seamSeed = maphash.MakeSeed()

func seam(offset uint64) uint64 { return maphash.Comparable(seamSeed, offset) }

func (l *Landing) count(offset uint64, n int) {
	l.seams.Add(seam(offset+uint64(n)) - seam(offset))
	l.landed.Add(int64(n))
}

// Covered reports whether frames wrote each byte exactly once. A gap would pass
// off what the memory held before as the peer's data. Each frame adds a hash of its
// end and subtracts one of its start, so those of a whole cover cancel, in any order.
func (l *Landing) Covered() bool { return l.seams.Load() == seam(uint64(l.size))-seam(0) }

// enter returns the landing for a part, to be left soon, or nil.
func (t *Landings) enter(id PartID) (*Landing, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if id.Transfer > t.newest {
		return nil, proto.Violation("data for transfer %d, which was not asked for", id.Transfer)
	}
	l := t.open[id]
	if l != nil {
		l.writers.RLock()
	}
	return l, nil
}

func (l *Landing) leave() { l.writers.RUnlock() }

func (l *Landing) write(offset int, data []byte) {
	if err := l.memory.CopyIn(l.offset+offset, data); err != nil {
		first := err // only a failure should allocate
		l.failure.CompareAndSwap(nil, &first)
	}
}
