//go:build !tagwire_portable

package tcp

import (
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/race"
)

const (
	// unsentLimit is how many bytes may queue in the kernel before they are sent,
	// and so ahead of a small frame. It does not limit the bytes in flight.
	unsentLimit = 256 << 10
	// localWindow does the same for the receiver's queue, which the kernel would
	// grow to many megabytes. Only on one host is it known to be enough.
	localWindow = 512 << 10
	// discardReads bounds the reads of Close, should the peer keep sending.
	discardReads = 1024
)

// socket is a non-blocking descriptor that the runtime's poller does not know,
// so that input to a polled socket wakes no thread.
type socket struct {
	fd  int
	tcp bool
	odometer

	// A read or write locks the socket against the kernel's own work on it, so
	// one that spins slows a bulk transfer. Asking for readiness takes no lock.
	full    bool // the last write was cut short
	starved bool // the last read into place was
}

func newSocket(c streamSocket) (*socket, error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return nil, err
	}
	s := new(socket)
	var dupErr error
	if err := raw.Control(func(fd uintptr) { s.fd, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return nil, err
	}
	if dupErr != nil {
		return nil, os.NewSyscallError("fcntl", dupErr)
	}
	_ = c.Close() // the duplicate keeps the socket open
	if _, s.tcp = c.(*net.TCPConn); s.tcp {
		s.tune(onOneHost(c))
	}
	return s, nil
}

// tune ignores refusals, which cost only speed.
func (s *socket) tune(local bool) {
	_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentLimit)
	if local {
		_ = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, localWindow)
		StayLocal(uintptr(s.fd)) // in case that was not known before it connected
	}
}

func (s *socket) read(first, second []byte) (int, error) {
	if s.starved && !s.ready(hwio.Readable) {
		return 0, nil
	}
	n, errno := receiveNow(s.fd, first, second)
	race.Sync()
	s.starved = len(second) > 0 && n < len(first)
	if errno != 0 {
		return 0, failure("recvmsg", errno)
	}
	if n == 0 {
		return 0, io.EOF
	}
	s.received += uint64(n)
	return n, nil
}

func (s *socket) write(parts [][]byte) (int, error) {
	if s.full && !s.ready(hwio.Writable) {
		return 0, nil
	}
	race.Sync()
	n, errno := sendNow(s.fd, parts)
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	s.full = n < size
	if errno != 0 {
		return 0, failure("sendmsg", errno)
	}
	s.written += uint64(n)
	return n, nil
}

func (*socket) flush() (bool, error) { return false, nil }

func (s *socket) flow() hwio.Flow { return s.reading(uintptr(s.fd), s.tcp) }

// room is a number of bytes that one write will take whole, unless the kernel
// is short of memory. It is positive while the socket is writable.
func (s *socket) room() int {
	if !s.ready(hwio.Writable) {
		return 0
	}
	info, errno := memoryInfo(s.fd)
	if errno != 0 {
		return writableBytes
	}
	used := max(info[unix.SK_MEMINFO_WMEM_QUEUED], info[unix.SK_MEMINFO_WMEM_ALLOC])
	room := (int(info[unix.SK_MEMINFO_SNDBUF]) - int(used)) / 2 // the kernel charges its bookkeeping too
	if s.tcp {
		unsent, _ := unix.IoctlGetInt(s.fd, unix.SIOCOUTQNSD)
		room = min(room, unsentLimit-unsent)
	}
	return max(room, writableBytes)
}

func (s *socket) arm(bell *hwio.Bell, interest hwio.Interest) (bool, error) {
	err := bell.WatchOnce(s.fd, interest)
	return err == nil, err
}

// close leaves the kernel to deliver what is queued. TCP would instead drop that
// and reset the connection if input were unread or came later, so the socket is
// first made deaf and then emptied.
func (s *socket) close(bell *hwio.Bell) (*lingering, error) {
	if bell != nil {
		bell.Unwatch(s.fd)
	}
	if s.tcp {
		if !outputDelivered(uintptr(s.fd)) && s.deafen() != nil {
			return s.linger(), nil
		}
		s.discardInput()
	}
	return nil, os.NewSyscallError("close", unix.Close(s.fd))
}

// deafen cuts each arriving segment down to its header: acknowledgements still
// count, but no data gets in.
func (s *socket) deafen() error {
	keepHeader := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: 1} // TCP never trims its header
	return unix.SetsockoptSockFprog(s.fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: 1, Filter: &keepHeader})
}

func (s *socket) discardInput() {
	var waste buffer
	defer waste.release()
	for range discardReads {
		if n, _ := s.read(waste.space(smallBuffer), nil); n < smallBuffer {
			return
		}
	}
}

// linger is the way to close where the kernel refuses socket filters.
func (s *socket) linger() *lingering {
	_ = unix.Shutdown(s.fd, unix.SHUT_WR) // fails only if the connection is over
	return linger(os.NewFile(uintptr(s.fd), "tagwire-tcp"))
}
