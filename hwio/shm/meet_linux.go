//go:build !tagwire_portable

package shm

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/threadlimit"
)

// maxCallers bounds the backlog of an abstract name, which anyone on the host
// can connect to while it exists.
const maxCallers = 64

// meet is the acceptor's way to a socket on which the dialler has greeted.
func (hs *handshake) meet() (s socket, cookieAddress uint64, err error) {
	hello, err := hs.link.Recv()
	if err != nil {
		return 0, 0, err
	}
	if err := hs.checkHello(hello); err != nil {
		_ = hs.link.Send(hs.hello()) // so that the dialler finds the same reason
		return 0, 0, err
	}
	if hs.files != nil {
		return hs.meetOnPair()
	}
	return hs.meetByName()
}

func (hs *handshake) meetOnPair() (s socket, cookieAddress uint64, err error) {
	pair, err := threadlimit.Call(func() ([2]int, error) { return unix.Socketpair(unix.AF_UNIX, socketType, 0) })
	if err != nil {
		return 0, 0, os.NewSyscallError("socketpair", err)
	}
	s = socket(pair[0])
	if err = hs.link.Send(hs.hello()); err == nil {
		err = hs.files.SendFile(pair[1])
	}
	closeFile(pair[1])
	if err == nil {
		_, err = hs.link.Recv()
	}
	if err == nil {
		cookieAddress, _, err = hs.readGreeting(s)
	}
	if err != nil {
		_ = s.close()
	}
	return s, cookieAddress, err
}

func (hs *handshake) meetByName() (s socket, cookieAddress uint64, err error) {
	listener, err := threadlimit.Call(hs.listen)
	if err != nil {
		return 0, 0, err
	}
	defer closeFile(listener)
	if err := hs.link.Send(hs.hello()); err != nil {
		return 0, 0, err
	}
	if _, err := hs.link.Recv(); err != nil {
		return 0, 0, err
	}
	threadlimit.Do(func() { s, cookieAddress, err = hs.findDialler(listener) })
	return s, cookieAddress, err
}

func (hs *handshake) listen() (int, error) {
	listener, err := unix.Socket(unix.AF_UNIX, socketType, 0)
	if err != nil {
		return noFile, os.NewSyscallError("socket", err)
	}
	if err = os.NewSyscallError("bind", unix.Bind(listener, hs.address())); err == nil {
		err = os.NewSyscallError("listen", unix.Listen(listener, maxCallers-1))
	}
	if err != nil {
		closeFile(listener)
		return noFile, err
	}
	return listener, nil
}

// findDialler accepts the callers that have come, until one proves to be the peer.
func (hs *handshake) findDialler(listener int) (s socket, cookieAddress uint64, err error) {
	for range maxCallers {
		fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if errors.Is(err, unix.EAGAIN) {
			break
		}
		if err != nil {
			return 0, 0, os.NewSyscallError("accept4", err)
		}
		if cookieAddress, _, err := hs.readGreeting(socket(fd)); err == nil {
			return socket(fd), cookieAddress, nil
		}
		closeFile(fd)
	}
	return 0, 0, errUnproven
}

// join is the dialler's way to the socket.
func (hs *handshake) join() (socket, error) {
	if hs.files != nil {
		fd, err := hs.files.RecvFile()
		if err != nil {
			return 0, err
		}
		if err = socket(fd).verify(); err != nil {
			closeFile(fd)
		}
		return socket(fd), err
	}
	return threadlimit.Call(hs.joinByName)
}

func (hs *handshake) joinByName() (socket, error) {
	fd, err := unix.Socket(unix.AF_UNIX, socketType, 0)
	if err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	if err = unix.Connect(fd, hs.address()); err == nil {
		return socket(fd), nil
	}
	closeFile(fd)
	if errors.Is(err, unix.ECONNREFUSED) {
		return 0, errors.New("the peer is outside this network namespace, " +
			"where shared memory needs a unix:// address without TLS")
	}
	return 0, os.NewSyscallError("connect", err)
}

// address comes from the secret, so the peer cannot direct this side to another
// program's socket, and a stranger cannot take the name first.
func (hs *handshake) address() *unix.SockaddrUnix {
	name := hs.derive("address", false)
	return &unix.SockaddrUnix{Name: fmt.Sprintf("@tagwire-%x", name[:16])}
}

// credentials identifies the peer. Both ends of a socket pair name its creator,
// so then the link's socket is asked instead.
func (hs *handshake) credentials(s socket) (peer hwio.Credentials, err error) {
	if hs.files == nil {
		return peerCredentials(int(s))
	}
	under, ok := hs.link.Socket().(syscall.Conn)
	if !ok {
		return peer, fmt.Errorf("%w: the link's socket has no credentials", hwio.ErrUnsupported)
	}
	raw, err := under.SyscallConn()
	if err != nil {
		return peer, err
	}
	controlErr := raw.Control(func(fd uintptr) { peer, err = peerCredentials(int(fd)) })
	return peer, errors.Join(controlErr, err)
}
