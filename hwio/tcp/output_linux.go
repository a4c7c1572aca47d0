package tcp

import "golang.org/x/sys/unix"

// outputDelivered reports whether the peer has acknowledged every byte.
func outputDelivered(fd uintptr) bool {
	queued, err := unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
	return err == nil && queued == 0
}
