package pastcache

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

const lineBytes = 64

// Copy is copy for slices of equal length that do not overlap. Without AVX it goes through the cache.
func Copy(dst, src []byte) {
	if !cpu.X86.HasAVX {
		copy(dst, src)
		return
	}
	toLine := int(-uintptr(unsafe.Pointer(unsafe.SliceData(dst))) % lineBytes)
	done := copy(dst[:min(len(dst), toLine)], src)
	if lines := (len(dst) - done) &^ (lineBytes - 1); lines > 0 {
		streamLines(&dst[done], &src[done:][:lines][0], lines)
		done += lines
	}
	copy(dst[done:], src[done:])
}

// streamLines copies one or more whole lines to an aligned dst, 32 bytes at a time: narrower
// stores can lose to a plain copy, and wider ones gain nothing.
//
//go:noescape
func streamLines(dst, src *byte, size int)
