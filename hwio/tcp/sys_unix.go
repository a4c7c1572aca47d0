//go:build unix

package tcp

import (
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
)

// writableBytes is what a writable socket is sure to take: the BSDs' default
// low-water mark, and less than one buffer of Linux.
const writableBytes = 2 << 10

// failure translates the error of a non-blocking call, to nil if the call only
// has to be tried again.
func failure(call string, errno unix.Errno) error {
	switch errno {
	case unix.EAGAIN, unix.EINTR:
		return nil
	case unix.ECONNRESET, unix.EPIPE:
		return io.EOF
	default:
		return os.NewSyscallError(call, errno)
	}
}

// isReady reports whether fd may be Readable or Writable, or has failed.
func isReady(fd uintptr, interest hwio.Interest) bool {
	request := [1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	if interest == hwio.Writable {
		request[0].Events = unix.POLLOUT
	}
	for {
		if n, err := unix.Poll(request[:], 0); err != unix.EINTR { //nolint:errorlint // a bare errno
			return n != 0
		}
	}
}

func roomByReadiness(fd uintptr) int {
	if isReady(fd, hwio.Writable) {
		return writableBytes
	}
	return 0
}
