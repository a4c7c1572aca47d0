//go:build !tagwire_portable

package shm

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
)

const (
	socketType = unix.SOCK_SEQPACKET | unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK
	// sendFlags do not rely on O_NONBLOCK, which a peer that made the socket can
	// clear.
	sendFlags = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL

	// noFile stands for the descriptor of a message that has none.
	noFile = -1
)

// socket is a Unix socket of packets. No method blocks.
type socket int

// send sends message, with a duplicate of fd unless that is noFile.
func (s socket) send(message []byte, fd int) error {
	var rights []byte
	if fd != noFile {
		rights = unix.UnixRights(fd)
	}
	return os.NewSyscallError("sendmsg", unix.Sendmsg(int(s), message, rights, nil, sendFlags))
}

// receive reads one message, and returns its size, or zero if there is none.
// The caller owns fd, which is noFile if none came or there was no room for it.
// The error is io.EOF once the peer has gone.
func (s socket) receive(buf []byte, wantFile bool) (n, fd int, err error) {
	n, fd, errno := s.receiveRaw(buf, wantFile)
	if errno == unix.ECONNRESET { // reported once, ahead of what the peer sent
		n, fd, errno = s.receiveRaw(buf, wantFile)
	}
	switch {
	case errno == unix.EAGAIN:
		return 0, noFile, nil
	case errno != 0:
		err = os.NewSyscallError("recvmsg", errno)
	case n == 0:
		err = io.EOF
	case n > len(buf):
		err = fmt.Errorf("%w: a message of %d bytes on the shared-memory socket", hwio.ErrProtocol, n)
	default:
		return n, fd, nil
	}
	closeFile(fd)
	return 0, noFile, err
}

// refuseFiles stops the peer from sending descriptors, on Linux 6.16 and later.
// Earlier kernels drop them as they are received.
func (s socket) refuseFiles() {
	_ = unix.SetsockoptInt(int(s), unix.SOL_SOCKET, unix.SO_PASSRIGHTS, 0)
}

// verify checks that a descriptor from the peer is a socket of the right kind.
func (s socket) verify() error {
	domain, domainErr := unix.GetsockoptInt(int(s), unix.SOL_SOCKET, unix.SO_DOMAIN)
	kind, kindErr := unix.GetsockoptInt(int(s), unix.SOL_SOCKET, unix.SO_TYPE)
	if errors.Join(domainErr, kindErr) != nil || domain != unix.AF_UNIX || kind != unix.SOCK_SEQPACKET {
		return fmt.Errorf("%w: the descriptor is not a Unix packet socket", hwio.ErrProtocol)
	}
	return nil
}

// hangUp ends the conversation at once, even if a forked child has a copy.
func (s socket) hangUp() { _ = unix.Shutdown(int(s), unix.SHUT_RDWR) }

func (s socket) close() error {
	s.hangUp()
	return os.NewSyscallError("close", unix.Close(int(s)))
}

// peerCredentials asks the kernel who is at the other end of a Unix socket.
func peerCredentials(fd int) (hwio.Credentials, error) {
	cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return hwio.Credentials{}, os.NewSyscallError("getsockopt", err)
	}
	return hwio.Credentials{UID: int(cred.Uid), PID: int(cred.Pid)}, nil
}

func closeFile(fd int) {
	if fd != noFile {
		_ = unix.Close(fd)
	}
}
