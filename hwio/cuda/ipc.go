//go:build linux && (amd64 || arm64) && !tagwire_portable

package cuda

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tagwire/tagwire/hwio"
)

// exportedHandle is the plug-in's hwio.IPCRef.Handle, in this host's byte order.
type exportedHandle struct {
	Plugin [8]byte
	// A process cannot open its own handles, so its workers use the address.
	Process [16]byte
	Start   address
	Buffer  uint64
	Driver  [8]uint64
}

var (
	pluginName  = [8]byte{'c', 'u', 'd', 'a'}
	thisProcess = func() (id [16]byte) {
		_, _ = rand.Read(id[:]) // it cannot fail
		return id
	}()
)

// sharedBuffer is a whole allocation from cuMemAlloc, as other processes know it.
type sharedBuffer struct {
	id     uint64
	start  address
	handle []byte
}

// offerToProcesses makes the allocation shareable, if the driver has a handle for it.
func (a *allocation) offerToProcesses(info pointerInfo) {
	d := a.home.driver
	var handle ipcHandle
	if d.within(a.home.handle, func() error { return d.check("cuIpcGetMemHandle", d.IPCGetHandle(&handle, info.start)) }) != nil {
		return
	}
	// It has a fixed size, so it encodes.
	encoded, _ := binary.Append(nil, binary.NativeEndian, exportedHandle{pluginName, thisProcess, info.start, info.buffer, handle.words})
	a.shared = sharedBuffer{info.buffer, info.start, encoded}
	a.flags |= hwio.Shareable
}

func (a *allocation) ExportIPC(buf []byte) hwio.IPCRef {
	return hwio.IPCRef{Buffer: a.shared.id, Handle: a.shared.handle, Offset: int(addressOf(buf) - a.shared.start)}
}

func (a *allocation) ImportIPC(handle []byte) (hwio.IPCBuffer, error) {
	b := &importedBuffer{mappings: make(map[*usedContext]mapping)}
	if n, err := binary.Decode(handle, binary.NativeEndian, &b.handle); err != nil || n != len(handle) || b.handle.Plugin != pluginName {
		return nil, fmt.Errorf("%w: the handle is not of CUDA memory", hwio.ErrUnsupported)
	}
	return b, nil
}

// importedBuffer is a peer's allocation, opened in each context that has copied from it.
type importedBuffer struct {
	handle exportedHandle

	mu       sync.Mutex // taken before a context's
	mappings map[*usedContext]mapping
}

// mapping is the outcome of opening a buffer. A refusal is kept, since it is slow to
// get and comes of how the GPUs are connected.
type mapping struct {
	start address
	size  uint64
	err   error
}

func (b *importedBuffer) CopyTo(to hwio.Allocation, dst []byte, offset int) error {
	a, ok := to.(*allocation)
	if !ok {
		return fmt.Errorf("%w: a copy from CUDA memory to %s memory", hwio.ErrUnsupported, to.Kind())
	}
	c := a.home.usedContext
	m := b.mappingIn(c)
	if m.err != nil {
		return m.err
	}
	if uint64(offset) > m.size || uint64(len(dst)) > m.size-uint64(offset) {
		return fmt.Errorf("%w: %d bytes at %d, in a buffer of %d", hwio.ErrAccess, len(dst), offset, m.size)
	}
	return c.copy("cuMemcpyDtoDAsync", len(dst) >= longDeviceCopy, func(s stream) result {
		return c.CopyOnDevice(addressOf(dst), m.start+address(offset), uintptr(len(dst)), s)
	})
}

func (b *importedBuffer) mappingIn(c *usedContext) mapping {
	if b.handle.Process == thisProcess {
		info, r := c.pointerInfo(b.handle.Start)
		if r != success || info.memoryType != memoryTypeDevice || info.buffer != b.handle.Buffer {
			return mapping{err: fmt.Errorf("%w: the buffer has been freed", hwio.ErrAccess)}
		}
		return mapping{start: info.start, size: info.size}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	m, tried := b.mappings[c]
	if !tried {
		m.err = c.within(c.handle, func() error { return c.open(&m, ipcHandle{b.handle.Driver}) })
		b.mappings[c] = m
		c.track(b, true)
	}
	return m
}

func (d *driver) open(m *mapping, handle ipcHandle) error {
	if d.IPCOpen == nil {
		return fmt.Errorf("%w: the driver is older than CUDA 11.1", hwio.ErrUnsupported)
	}
	var start address
	if err := d.check("cuIpcOpenMemHandle", d.IPCOpen(&start, handle, ipcLazyPeerAccess)); err != nil {
		return err
	}
	m.start = start
	// The bounds are the driver's, not the peer's.
	var base address
	if err := d.check("cuMemGetAddressRange", d.AddressRange(&base, &m.size, start)); err != nil {
		return err
	}
	m.size -= uint64(start - base)
	return nil
}

// track says whether c must close b before it goes.
func (c *usedContext) track(b *importedBuffer, open bool) {
	c.state.Lock()
	defer c.state.Unlock()
	switch {
	case !open:
		delete(c.state.imports, b)
	case c.state.imports == nil:
		c.state.imports = map[*importedBuffer]struct{}{b: {}}
	default:
		c.state.imports[b] = struct{}{}
	}
}

func (b *importedBuffer) Close() (err error) {
	b.mu.Lock()
	contexts := slices.Collect(maps.Keys(b.mappings))
	b.mu.Unlock()
	for _, c := range contexts {
		err = errors.Join(err, b.closeIn(c))
	}
	return err
}

// closeIn returns once b is closed in c, even if another goroutine is closing it.
func (b *importedBuffer) closeIn(c *usedContext) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer c.track(b, false)
	start := b.mappings[c].start
	if delete(b.mappings, c); start == 0 {
		return nil
	}
	return c.freeWithin(c.handle, func() error { return c.check("cuIpcCloseMemHandle", c.IPCClose(start)) })
}
