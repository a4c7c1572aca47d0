//go:build !tagwire_portable

package shm

import "sync/atomic"

// A position counts the bytes of a ring since the connection began. Frames
// start on cache lines. The last of a lap may run on into the overhang, and the
// next then starts a new lap.
//
// A frame exists once its commit word bears the stamp of its position:
//
//	63..32: stamp   31: last frame of its run   30: the ring rotates after it   29..0: payload size
//
// Until then the word is zero, or the commit word of the lap before.
const (
	lastOfRun = 1 << 31
	rotates   = 1 << 30
	sizeMask  = rotates - 1
)

// ring is one direction's memory. It is at the buffer that has the next frame.
type ring struct {
	*ringMemory
	table          *ringTable
	buffer, writer int
}

func newRing(table *ringTable, writer int) ring {
	return ring{ringMemory: &table[0][writer], table: table, writer: writer}
}

// ahead returns the buffer that n rotations lead to.
func (r *ring) ahead(n int) *ringMemory { return &r.table[(r.buffer+n)%ringBuffers][r.writer] }

func (r *ring) rotate() { r.ringMemory, r.buffer = r.ahead(1), (r.buffer+1)%ringBuffers }

// stamp is never zero, and differs from one lap to the next.
func stamp(position uint64) uint32 { return uint32(position) | 1 }

func commitWord(position, size uint64) uint64 { return uint64(stamp(position))<<32 | size }

// after returns the position that follows a frame with size bytes of payload.
func after(position, size uint64) uint64 {
	end := (position + headBytes + size + lineBytes - 1) &^ (lineBytes - 1)
	return min(end, position|(ringBytes-1)+1)
}

// lineSet is a set of a ring's lines, named by position.
type lineSet [ringBytes / lineBytes / 64]uint64

// take removes a line, and reports whether it was there.
func (s *lineSet) take(position uint64) bool {
	line := position % ringBytes / lineBytes
	word, bit := &s[line/64], uint64(1)<<(line%64)
	if *word&bit == 0 {
		return false
	}
	*word &^= bit
	return true
}

// add inserts the lines from start up to end, which lie in one lap.
func (s *lineSet) add(start, end uint64) {
	line := start % ringBytes / lineBytes
	for left := (end - start) / lineBytes; left > 0; {
		n := min(left, 64-line%64)
		s[line/64] |= ^uint64(0) >> (64 - n) << (line % 64)
		line, left = line+n, left-n
	}
}

// fence orders every earlier access before any later atomic load.
func fence() {
	var private atomic.Uint32
	private.Add(1)
}
