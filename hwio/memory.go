package hwio

// MemoryKind names a kind of memory.
type MemoryKind string

// Host is ordinary memory, which the CPU can address.
const Host MemoryKind = "host"

// MemoryFlags are properties of one allocation, not of its kind.
type MemoryFlags uint32

// Registrable memory can be pinned, so a device or another process can reach it.
const Registrable MemoryFlags = 1 << iota

// Has reports whether f includes every flag of required.
func (f MemoryFlags) Has(required MemoryFlags) bool { return f&required == required }

// Access is what a peer may do with memory.
type Access uint8

// The rights that a key can grant. Each includes those before it.
const (
	Local Access = iota
	ReadOnly
	ReadWrite
)

// Memory describes a buffer to a transport.
type Memory struct {
	// Bytes spans the buffer. Unless Kind is Host, only its address and length
	// may be used.
	Bytes []byte
	Kind  MemoryKind
	Flags MemoryFlags

	// Segment, if not nil, holds Bytes, from Offset bytes into its file.
	Segment Segment
	Offset  int
}

// SegmentHeader is the number of bytes before the data in a segment's file.
// They start with a 32-bit word, read and written atomically, that is 1 while
// the segment is live and 0 for ever after.
const SegmentHeader = 4096

// Segment is a memory file, sealed against resizing, that another process on
// this host can map. Its methods are safe from any goroutine.
type Segment interface {
	// ID is never reused within the process.
	ID() uint64
	// Descriptor returns the file, opened for that access. The segment owns it,
	// and keeps it open while any operation holds the memory.
	Descriptor(access Access) (int, error)
	// OnClose arranges for f to run, on any goroutine, when the segment closes.
	OnClose(f func()) (stop func())
}

// Domain registers memory with a device. Its methods are safe from any
// goroutine, and its values are comparable.
type Domain interface {
	// Requires lists the flags without which Register cannot succeed.
	Requires() MemoryFlags
	// Register pins m for local use by the device. It grants a peer nothing.
	Register(m Memory) (Registration, error)
}

// Registration is memory that a [Domain] has pinned.
type Registration interface {
	Close() error
}

// Detector is a plug-in for memory that the CPU may be unable to address. Its
// methods are safe from any goroutine.
type Detector interface {
	// Name identifies the plug-in.
	Name() string
	// Detect classifies buf by its address alone. It returns nil and no error
	// for memory that is not the plug-in's.
	Detect(buf []byte) (Allocation, error)
}

// Allocation is memory that a [Detector] has recognised. Its methods are safe
// from any goroutine, and the copies have finished when they return.
type Allocation interface {
	Kind() MemoryKind
	Flags() MemoryFlags
	// CopyToHost copies src, a part of the allocation, to dst.
	CopyToHost(dst, src []byte) error
	// CopyFromHost copies src to dst, a part of the allocation.
	CopyFromHost(dst, src []byte) error
}
