//go:build !linux

package tcp

// StayLocal has nothing to change here.
func StayLocal(uintptr) {}
