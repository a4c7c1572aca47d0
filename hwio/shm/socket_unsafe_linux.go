//go:build !tagwire_portable

package shm

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls are on the path of every wake-up. They do not allocate, and since
// they never block they skip the scheduler's bookkeeping.

func (s socket) sendByte(b byte) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s), uintptr(unsafe.Pointer(&b)), 1, sendFlags, 0, 0)
	if errno != 0 {
		return os.NewSyscallError("sendto", errno)
	}
	return nil
}

// receiveRaw returns the whole size of a message, even if buf is too short.
func (s socket) receiveRaw(buf []byte, wantFile bool) (n, fd int, errno unix.Errno) {
	// With room for exactly one descriptor, the kernel drops any others.
	var control struct {
		unix.Cmsghdr
		fd int32
	}
	vector := unix.Iovec{Base: &buf[0]}
	vector.SetLen(len(buf))
	message := unix.Msghdr{Iov: &vector, Iovlen: 1}
	if wantFile {
		message.Control = (*byte)(unsafe.Pointer(&control))
		message.SetControllen(unix.CmsgLen(4))
	}
	size, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, uintptr(s), uintptr(unsafe.Pointer(&message)),
		unix.MSG_DONTWAIT|unix.MSG_TRUNC|unix.MSG_CMSG_CLOEXEC)
	if control.Level == unix.SOL_SOCKET && control.Type == unix.SCM_RIGHTS && int(control.Len) == unix.CmsgLen(4) {
		return int(size), int(control.fd), errno
	}
	return int(size), noFile, errno
}
