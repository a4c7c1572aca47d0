package memh

import (
	"fmt"
	"sync/atomic"

	"github.com/tagwire/tagwire/hwio"
)

// wary says that some slice in this process may not be plain: a device's memory has been
// registered, or a region allocated. Until then nothing need be looked up.
var wary atomic.Bool

// ErrRegionClosed is the error of an operation on a closed region, or a slice of one.
var ErrRegionClosed = fmt.Errorf("region is %w", hwio.ErrClosed)

// Closed reports whether buf is a slice of an allocated region, of any worker, whose
// Close has begun.
func Closed(buf []byte) bool {
	a := usedArena.Load()
	return a != nil && a.stale(buf)
}

// condemn makes Closed true of b's slices. It comes before b's holds are refused, so
// that there is no moment at which they would pass for plain ones.
func (b *block) condemn() {
	if p := b.plot; p != nil {
		p.closing.Store(true)
	}
}

// closedBlock stands for every closed region. To code that does not ask, it is
// memory that the CPU cannot address, and whose copies fail.
var closedBlock = &block{plugin: closedMemory{}, memory: hwio.Memory{Kind: closedKind}}

const closedKind hwio.MemoryKind = "closed"

type closedMemory struct{}

func (closedMemory) Kind() hwio.MemoryKind          { return closedKind }
func (closedMemory) Flags() hwio.MemoryFlags        { return 0 }
func (closedMemory) CopyToHost(_, _ []byte) error   { return ErrRegionClosed }
func (closedMemory) CopyFromHost(_, _ []byte) error { return ErrRegionClosed }

// Closed reports whether h is of a slice of a region whose Close had begun, and so holds nothing.
func (h *BufferRef) Closed() bool { return h.block == closedBlock }

// Closed reports whether that is so of any slice in the set.
func (s *BufferRefSet) Closed() bool { return s.closed || s.first.Closed() }
