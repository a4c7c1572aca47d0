package pastcache

import "unsafe"

const lineBytes = 64

// Copy is copy for slices of equal length that do not overlap.
func Copy(dst, src []byte) {
	toLine := int(-uintptr(unsafe.Pointer(unsafe.SliceData(dst))) % lineBytes)
	done := copy(dst[:min(len(dst), toLine)], src)
	if lines := (len(dst) - done) &^ (lineBytes - 1); lines > 0 {
		streamLines(&dst[done], &src[done:][:lines][0], lines)
		done += lines
	}
	copy(dst[done:], src[done:])
}

// streamLines copies one or more whole lines to an aligned dst.
//
//go:noescape
func streamLines(dst, src *byte, size int)
