package memh

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/tagwire/tagwire/hwio"
)

// Register returns a registration with d that covers h. The caller closes it
// before releasing h. A region or a BounceBuffer is registered whole and once; a plain
// slice is registered each time, since nothing says when its address is reused.
//
// The result may be a reference to a shared one: give an hwio.Op its [Native].
func (h BufferRef) Register(d hwio.Domain) (hwio.Registration, error) {
	m := h.Memory
	if m.Kind == "" {
		m.Kind, m.Flags = hwio.Host, hwio.Registrable
	}
	if !m.Flags.Has(d.Requires()) {
		return nil, errNotRegistrable
	}
	if b := h.block; b != nil {
		listed := d
		if r, ok := d.(hwio.Replacement); ok {
			listed = r.Replaces()
		}
		if i := slices.Index(b.domains, listed); i >= 0 {
			return b.register(i, d, m)
		}
		return b.pin(d, m)
	}
	return d.Register(m)
}

// Cached reports whether h lies in a region or a staging buffer, whose
// registrations are kept.
func (h *BufferRef) Cached() bool { return h.block != nil }

// Fresh reports whether a device was called to make r, a result of [BufferRef.Register].
func Fresh(r hwio.Registration) bool {
	ref, ok := r.(*pinRef)
	return !ok || ref.first
}

// Native returns the domain's own value behind a result of [BufferRef.Register], which
// is what its transport expects in an hwio.Op. Close r, never the result.
func Native(r hwio.Registration) hwio.Registration {
	if ref, ok := r.(*pinRef); ok {
		return ref.pin.registration
	}
	return r
}

var errNotRegistrable = fmt.Errorf("%w: the device cannot register this memory", hwio.ErrUnsupported)

// pinSlot is a block's standing with one domain.
type pinSlot struct {
	domain hwio.Domain // the listed one, or its replacement
	whole  *pin
	// tooLarge says that the domain took a part after refusing the whole, as it
	// will under a locked-memory limit.
	tooLarge bool
}

// pin is a cached registration.
type pin struct {
	registration hwio.Registration
	refs         atomic.Int64 // one for the cache, and one for each open pinRef
}

func (p *pin) unref() error {
	if p.refs.Add(-1) > 0 {
		return nil
	}
	return p.registration.Close()
}

// pinRef is one user's share of a pin.
type pinRef struct {
	pin    *pin
	first  bool
	closed atomic.Bool
}

func (r *pinRef) Close() error {
	if r.closed.Swap(true) {
		return nil
	}
	return r.pin.unref()
}

// register covers part with d, which is or replaces the domain of that index.
func (b *block) register(index int, d hwio.Domain, part hwio.Memory) (hwio.Registration, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.freed {
		return nil, ErrRegionClosed
	} else if b.refused.Load() {
		return nil, errNotRegistrable
	}
	if b.pins == nil {
		b.pins = make([]pinSlot, len(b.domains))
	}
	slot := &b.pins[index]
	if slot.domain != d {
		if slot.whole != nil {
			_ = slot.whole.unref() // its device has failed
		}
		*slot = pinSlot{domain: d}
	}
	if slot.tooLarge {
		return b.pinPart(d, part)
	}
	first := slot.whole == nil
	if first {
		registration, err := b.pin(d, b.memory)
		if err != nil && len(part.Bytes) < len(b.memory.Bytes) {
			registration, err = b.pinPart(d, part)
			slot.tooLarge = err == nil
			return registration, err
		} else if err != nil {
			b.noteRefusal(err)
			return nil, err
		}
		slot.whole = &pin{registration: registration}
		slot.whole.refs.Store(1)
	}
	slot.whole.refs.Add(1)
	return &pinRef{pin: slot.whole, first: first}, nil
}

// pin registers m, a part of b. A device's memory goes by dma-buf if it can, since
// the other way needs a kernel module of its vendor's.
func (b *block) pin(d hwio.Domain, m hwio.Memory) (hwio.Registration, error) {
	exporter, exports := b.plugin.(hwio.DMABufExporter)
	importer, imports := d.(hwio.DMABufDomain)
	if !exports || !imports {
		return d.Register(m)
	}
	r, first := importer.RegisterDMABuf(m, markingExporter{exporter})
	if first == nil {
		return r, nil
	}
	r, second := d.Register(m)
	if second != nil {
		return nil, fmt.Errorf("as a dma-buf: %w; by address: %w", first, second)
	}
	return r, nil
}

// pinPart is the last attempt.
func (b *block) pinPart(d hwio.Domain, part hwio.Memory) (hwio.Registration, error) {
	r, err := b.pin(d, part)
	if err != nil {
		b.noteRefusal(err)
	}
	return r, err
}

// dropPins returns once the domains have done with b, even if another call began that.
func (b *block) dropPins() (err error) {
	b.dropping.Lock()
	defer b.dropping.Unlock()
	b.mu.Lock()
	pins := b.pins
	b.pins, b.freed = nil, true
	if b.retry != nil {
		b.retry.Stop()
	}
	b.mu.Unlock()

	for _, slot := range pins {
		if slot.whole != nil {
			err = errors.Join(err, slot.whole.unref())
		}
	}
	return err
}
