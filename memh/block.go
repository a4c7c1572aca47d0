package memh

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tagwire/tagwire/hwio"
)

// block is one stretch of memory, with what has been set up for it.
type block struct {
	// Immutable once a scope or a BounceBuffer has it.
	memory  hwio.Memory
	plugin  hwio.Allocation // nil unless a detector recognised the memory
	unmap   func() error    // nil unless this package mapped the memory
	plot    *plot           // nil unless that was in the arena
	domains []hwio.Domain   // those whose registrations are cached

	refused atomic.Bool // a device would not pin the plug-in's memory; see noteRefusal

	dropping sync.Mutex // held throughout dropPins

	mu    sync.Mutex
	pins  []pinSlot            // by domain; nil until the first registration
	hooks map[*func()]struct{} // see BufferRef.OnFree
	pause time.Duration        // after the latest shortage
	retry *time.Timer          // clears refused; nil until a shortage
	freed bool
}

// classify describes memory that the program allocated.
func (b *block) classify(buf []byte, access hwio.Access) (err error) {
	b.memory = hwio.Memory{Bytes: buf, Kind: hwio.Host, Flags: hwio.Registrable}
	if len(buf) == 0 {
		return nil
	}
	for _, d := range hwio.Detectors() {
		if b.plugin, err = d.Detect(buf); err != nil {
			return fmt.Errorf("detector %s: %w", d.Name(), err)
		}
		if b.plugin != nil {
			b.memory.Kind, b.memory.Flags = b.plugin.Kind(), b.plugin.Flags()
			return nil
		}
	}
	b.memory.Flags, err = probeHost(buf, access == hwio.ReadWrite)
	return err
}

// foreignHost reports whether the program mapped this memory, perhaps read-only.
func (b *block) foreignHost() bool { return b.plugin == nil && b.unmap == nil }

// allocPrivate backs b with n bytes that no other process can map.
func (b *block) allocPrivate(n int) error {
	if p := processArena().claim(max(n, 1)); p != nil {
		if err := occupy(p.bytes()); err != nil {
			return errors.Join(err, p.free())
		}
		adviseHugePages(p.bytes())
		b.memory.Bytes, b.unmap, b.plot = p.bytes()[:n:n], p.free, p
		return nil
	}
	pages, unmap, err := mapPrivate(max(n, 1))
	if err != nil {
		return err
	}
	b.memory.Bytes, b.unmap = pages[:n:n], unmap
	return nil
}

// free follows the last hold.
func (b *block) free() error {
	b.runHooks()
	err := b.dropPins()
	if r, ok := b.plugin.(hwio.RegionWatcher); ok {
		err = errors.Join(err, r.RegionClosed())
	}
	if b.unmap != nil {
		err = errors.Join(err, b.unmap())
	}
	return err
}
