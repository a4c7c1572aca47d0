// Package cuda lets tagwire send and receive NVIDIA GPU memory. Import it for its
// effect, and register a slice that spans the device addresses:
//
//	import _ "github.com/tagwire/tagwire/hwio/cuda"
//
// It loads the driver at run time, so it builds with no C compiler or toolkit.
// Without a driver it does nothing, and [Available] says why.
//
// Its copies wait for none of the program's streams, so a send must follow the end of
// the kernels that write its buffer, and a receive that of the kernels that use its own.
//
// It has run on one GPU at a time. Between GPUs and with RDMA, it has met only stand-ins.
package cuda

import "github.com/tagwire/tagwire/hwio"

// The kinds of memory that this package recognises.
const (
	// Device is memory from cuMemAlloc or the virtual memory management calls.
	Device hwio.MemoryKind = "cuda"
	// Managed is unified memory, and stream-ordered memory from cuMemAllocAsync.
	Managed hwio.MemoryKind = "cuda-managed"
)

// Available returns nil if there is a working driver and a GPU, and otherwise
// the reason, which matches [hwio.ErrUnsupported]. It initialises the driver,
// as only [Alloc] does besides.
func Available() error { return available() }
