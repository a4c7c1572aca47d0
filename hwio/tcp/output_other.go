//go:build !linux && !darwin

package tcp

// outputDelivered is false where there is no telling. On Windows a reset also
// destroys what the peer has acknowledged but not read.
func outputDelivered(uintptr) bool { return false }
