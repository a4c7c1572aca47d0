package memh

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/backoff"
)

// A plug-in's memory that a device would not pin is staged, since a failing attempt costs
// calls of two drivers. That is for good if the cause is the hardware or those drivers.
// After a shortage it is for a pause, which doubles with each.

// shortages are the errors that may pass. ENOMEM is also that of the locked-memory limit.
var shortages = []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.EAGAIN, errExport}

var errExport = errors.New("cannot export a dma-buf")

// markingExporter has failed exports match errExport. An export takes a descriptor and
// room on the device, and a driver such as CUDA's gives no errno when it lacks them.
type markingExporter struct{ hwio.DMABufExporter }

func (e markingExporter) ExportDMABuf(buf []byte) (fd, offset int, err error) {
	fd, offset, err = e.DMABufExporter.ExportDMABuf(buf)
	if err != nil && !errors.Is(err, hwio.ErrUnsupported) {
		err = fmt.Errorf("%w: %w", errExport, err)
	}
	return fd, offset, err
}

// noteRefusal follows the last attempt to pin b. The lock is held.
func (b *block) noteRefusal(err error) {
	if b.plugin == nil || errors.Is(err, hwio.ErrClosed) {
		return
	}
	b.refused.Store(true)
	if slices.ContainsFunc(shortages, func(shortage error) bool { return errors.Is(err, shortage) }) {
		// A timer, so that no hold has to read the clock.
		b.pause = backoff.AfterRefusal(b.pause)
		b.retry = time.AfterFunc(b.pause, func() { b.refused.Store(false) })
	}
}

// flags are those of b's memory, less what a device has disproved.
func (b *block) flags() hwio.MemoryFlags {
	if b.refused.Load() {
		return b.memory.Flags &^ hwio.Registrable
	}
	return b.memory.Flags
}
