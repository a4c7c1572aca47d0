package hwio

// An [Allocation] may implement any of these. Their methods are safe from any goroutine.

// RegionWatcher is an [Allocation] that keeps something for as long as its region is open.
type RegionWatcher interface {
	// RegionClosed is called once, after every other method. The program may then
	// free the memory.
	RegionClosed() error
}

// HostPinner is an [Allocation] whose copies are faster if their host side is pinned.
// Staging buffers are pinned as its region is registered, never during a transfer,
// since a driver may first wait for the device to be idle.
type HostPinner interface {
	// PinHost pins whole pages for every allocation of the plug-in. Unpin is nil if
	// they were pinned already, and may be called after the region has closed.
	PinHost(buf []byte) (unpin func() error, err error)
}

// WriteFlusher is an [Allocation] whose device may not see at once what a network
// card has written to it.
type WriteFlusher interface {
	// NeedsFlush reports whether this one is so. Its result never changes.
	NeedsFlush() bool
	// FlushWrites returns once the device sees every write that the card has completed.
	FlushWrites() error
}

// MaxIPCHandle bounds the length of [IPCRef.Handle].
const MaxIPCHandle = 128

// IPCRef tells another process where some of a device's memory is.
type IPCRef struct {
	// Buffer identifies what Handle opens. It is never reused within the process.
	Buffer uint64
	Handle []byte // must not be modified
	Offset int    // into the buffer
}

// IPCExporter is an [Allocation] that may be [Shareable]. Its values are comparable, and
// stand for their regions: Detect must return a different one each time.
type IPCExporter interface {
	// ExportIPC refers to buf, a part of the allocation. It must be quick.
	ExportIPC(buf []byte) IPCRef
}

// IPCImporter is an [Allocation] that can be filled from another process's device.
type IPCImporter interface {
	// ImportIPC checks a peer's handle, which may be another plug-in's. It must be quick.
	ImportIPC(handle []byte) (IPCBuffer, error)
}

// IPCBuffer is another process's buffer. That process must not free it until Close.
type IPCBuffer interface {
	// CopyTo fills dst, a part of a, from offset, which is untrusted. It opens the buffer
	// if need be, and fails if a cannot be reached from it.
	CopyTo(a Allocation, dst []byte, offset int) error
	// Close follows the last copy. It may wait for the device to be idle.
	Close() error
}
