package tcp

import "golang.org/x/sys/unix"

// outputDelivered reports whether the peer has acknowledged every byte.
func outputDelivered(fd uintptr) bool {
	queued, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_NWRITE)
	return err == nil && queued == 0
}
