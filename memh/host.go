package memh

import (
	"fmt"

	"github.com/tagwire/tagwire/hwio"
)

// AllPlain reports that IsPlain is true of every buffer, as it is in most processes.
func (*Table) AllPlain() bool { return !wary.Load() }

// IsPlain reports that the CPU can use buf without a hold: it is no device's, and no Close frees it.
func (t *Table) IsPlain(buf []byte) bool { return !t.sawDevice.Load() && !inArena(buf) }

// HostRef is a [BufferRef] for a caller that does its own copying. The zero value holds nothing.
type HostRef struct{ refCount *refCount }

// HoldHost holds buf if the CPU can address it, as far as the table knows, and reports whether
// it can. A slice of a closed region it cannot.
func (t *Table) HoldHost(h *HostRef, buf []byte) bool { return !wary.Load() || t.holdHost(h, buf, t) }

// HoldForProgram is HoldHost for a hold that the end of the worker does not end. Shutdown
// treats it as another table's.
func (t *Table) HoldForProgram(h *HostRef, buf []byte) bool { return t.holdHost(h, buf, nil) }

func (t *Table) holdHost(h *HostRef, buf []byte, user *Table) bool {
	if t.IsPlain(buf) {
		return true
	}
	s, holds := t.findAndHold(buf, user)
	switch {
	case s == nil:
		return !Closed(buf)
	case s.memory.Kind != hwio.Host:
		holds.leave()
		return false
	}
	h.refCount = holds
	return true
}

// Release ends the hold.
func (h HostRef) Release() {
	if h.refCount != nil {
		h.refCount.leave()
	}
}

// NotHostError says why the CPU cannot address buf.
func (t *Table) NotHostError(buf []byte) error {
	h := t.Hold(buf)
	if h.Release(); h.Closed() {
		return ErrRegionClosed
	}
	return fmt.Errorf("%w: it is %s memory", hwio.ErrUnsupported, h.Kind)
}
