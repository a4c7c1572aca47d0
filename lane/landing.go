package lane

import (
	"sync"
	"sync/atomic"

	"github.com/tagwire/tagwire/memh"
)

// PartID names one part of an incoming transfer.
type PartID struct {
	Transfer uint64
	Part     uint32
}

// Landings says where incoming data goes, so that any lane can put it there
// without asking the host. The zero value is ready, for any goroutine.
type Landings struct {
	mu   sync.Mutex
	open map[PartID]*Landing
}

// Landing is the destination of one part.
type Landing struct {
	id           PartID
	memory       *memh.Hold
	offset, size int

	writers sync.RWMutex // read-locked by each lane while it writes
	landed  atomic.Int64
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
	t.open[id] = l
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

// enter returns the landing for a part, to be left soon, or nil.
func (t *Landings) enter(id PartID) *Landing {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.open[id]
	if l != nil {
		l.writers.RLock()
	}
	return l
}

func (l *Landing) leave() { l.writers.RUnlock() }

func (l *Landing) write(offset int, data []byte) {
	if err := l.memory.CopyIn(l.offset+offset, data); err != nil {
		first := err // only a failure should allocate
		l.failure.CompareAndSwap(nil, &first)
	}
}
