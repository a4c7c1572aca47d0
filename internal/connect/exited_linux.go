//go:build !tagwire_portable

package connect

import (
	"errors"

	"golang.org/x/sys/unix"
)

// exited asks through a pidfd, which unlike a signal can tell a zombie. A PID that
// has been used again only delays the news.
func exited(pid int) bool {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return errors.Is(unix.Kill(pid, 0), unix.ESRCH)
	}
	defer unix.Close(fd)
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return err == nil && n > 0
}
