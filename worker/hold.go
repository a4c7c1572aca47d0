package worker

import (
	"fmt"

	"github.com/tagwire/tagwire/memh"
)

// Hold keeps the regions of some slices from being freed. The zero value is empty. It is
// for one goroutine at a time, and must not be copied while it holds anything.
type Hold struct{ refs []memh.HostRef }

// Hold is for a library that touches its caller's slices itself. It adds their allocated
// regions to h, so that each one's Close waits for Release. It stops with ErrClosed at a
// region whose Close has begun, and with ErrUnsupported at a device's memory.
func (w *Worker) Hold(h *Hold, bufs ...[]byte) error {
	for _, buf := range bufs {
		if w.memory.IsPlain(buf) {
			continue
		}
		var ref memh.HostRef
		if !w.memory.HoldForProgram(&ref, buf) {
			return fmt.Errorf("tagwire: hold: %w", w.memory.NotHostError(buf))
		}
		h.refs = append(h.refs, ref)
	}
	return nil
}

// Release empties h, which can then be used again.
func (h *Hold) Release() {
	for i, ref := range h.refs {
		ref.Release()
		h.refs[i] = memh.HostRef{}
	}
	h.refs = h.refs[:0]
}
