//go:build !tagwire_portable

package shm

import (
	"sync/atomic"
	"unsafe"

	"github.com/tagwire/tagwire/hwio"
)

const (
	// version changes with the layout below, and with any message on a socket.
	version = 2

	// lineBytes is a cache line, and the alignment of frames.
	lineBytes = 64
	// apartBytes separates words that have different writers. Processors fetch
	// lines in pairs.
	apartBytes = 2 * lineBytes

	// maxPayloadBytes bounds a frame's payload; Post refuses more.
	maxPayloadBytes = 64 << 10
	// ringBytes is the span in which frames start. A power of two.
	ringBytes = 256 << 10
	// overhangBytes follow the ring, so that a lap's last frame is in one piece.
	overhangBytes = maxPayloadBytes + 4096
	// ringBuffers is how many places a ring has for its laps: see rotation_linux.go. Together
	// they are twice a Zen 4 core's own cache. More gained nothing there.
	ringBuffers = 8
	// maxLoans bounds one side's open loans; Lend refuses more.
	maxLoans = 4096

	fileBytes = int(unsafe.Sizeof(layout{}))
)

// layout is the memory file. Index 0 is the dialler's, and 1 the acceptor's.
type layout struct {
	sides [2]side
	_     [4096 - 2*unsafe.Sizeof(side{})]byte
	loans [2]loanTable // by lender
	rings ringTable
}

// side is what one peer tells the other.
type side struct {
	// consumed is how far this side has read the other's ring.
	consumed atomic.Uint64
	_        [apartBytes - 8]byte

	// armed is the hwio.Interest that this side sleeps on. The other side clears
	// it as it rings.
	armed atomic.Uint32
	// wakeAt is the cursor at which this side, asleep as a writer, is worth waking.
	wakeAt atomic.Uint64
	_      [apartBytes - 16]byte

	// unfenced is 1 while this side commits frames without a fence.
	unfenced atomic.Uint32
	// Why this side cannot read the other's memory, or map its segments.
	readRefusal, mapRefusal atomic.Uint32
	_                       [apartBytes - 12]byte
}

type (
	loanTable  [maxLoans]atomic.Uint64
	ringMemory [ringBytes + overhangBytes]byte
	ringTable  [ringBuffers][2]ringMemory // by buffer, then by writer
)

// frameHead starts a frame. The payload follows, so 32 bytes share its line.
//
//	0:commit(8) 8:kind(1) 9:flags(1) 10:code(2) 12:aux(4) 16:a(8) 24:b(8) 32:payload
type frameHead struct {
	commit uint64
	header hwio.Header
}

const headBytes = uint64(unsafe.Sizeof(frameHead{}))

// layoutOf views a mapping of fileBytes.
func layoutOf(file []byte) *layout { return (*layout)(unsafe.Pointer(&file[:fileBytes][0])) }

// head returns the start of the frame at position, a multiple of lineBytes.
func (m *ringMemory) head(position uint64) *frameHead {
	return (*frameHead)(unsafe.Pointer(&m[position%ringBytes]))
}

// payload returns the size bytes of the frame at position.
func (m *ringMemory) payload(position, size uint64) []byte {
	start := position%ringBytes + headBytes
	return m[start : start+size : start+size]
}

func (t *loanTable) bytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(t)), unsafe.Sizeof(*t))
}

// liveWord returns the word that starts a mapped segment.
func liveWord(segment []byte) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&segment[:hwio.SegmentHeader][0]))
}

// addressOf returns where b starts. The caller keeps b on the heap, and alive.
func addressOf(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }
