//go:build linux && (amd64 || arm64) && !tagwire_portable

package verbs

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/threadlimit"
)

// A device repeats a request for as long as the peer time-out, so it cannot tell of a
// death promptly. Each rc or dc connection therefore keeps the handshake's socket open, and
// the peer's kernel hangs it up when the peer dies. A proxy may hang up too, so that is
// only a suspicion: the peer is dead if its device then stops answering.

const (
	// A suspected peer is dead after deadTicks without an answer. It is cleared after
	// suspicionLimit, by when a process that was exiting has lost its queue pairs.
	deadTicks      = 2
	suspicionLimit = 10 * time.Second
)

// hangUp is a connection's watch on that socket. The port's lock guards it.
type hangUp struct {
	socket     *os.File // a duplicate, never read or written; nil once it has hung up
	until      time.Duration
	unanswered int // ticks of asking, under suspicion, since the last completion
}

// watch takes the port's lock.
func (h *hangUp) watch(p *port, link hwio.Link) error {
	socket, err := threadlimit.Call(func() (*os.File, error) { return duplicate(link.Socket().(syscall.Conn)) })
	if err != nil {
		return fmt.Errorf("cannot keep the handshake's socket: %w", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	h.socket = socket
	return nil
}

// tick reports whether the peer's device should be asked for an answer. Asked says
// that it has been: a completion is due.
func (h *hangUp) tick(c *conn, now time.Duration, asked bool) (probe bool) {
	if h.socket != nil && polls(h.socket, unix.POLLRDHUP) {
		c.port.logLeak(h.close())
		h.until = now + suspicionLimit
	}
	if now >= h.until {
		return false
	}
	if h.unanswered == deadTicks {
		c.fail(peerDied("its process has gone"))
		return false
	}
	if asked {
		h.unanswered++
	}
	return !asked
}

// probed follows a probe that the device has, and answered each completion.
func (h *hangUp) probed()   { h.unanswered++ }
func (h *hangUp) answered() { h.unanswered = 0 }

func (h *hangUp) close() (err error) {
	if h.socket != nil {
		err, h.socket = h.socket.Close(), nil
	}
	return err
}

func duplicate(socket syscall.Conn) (file *os.File, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	var fd int
	if err := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return nil, err
	}
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	return os.NewFile(uintptr(fd), "tagwire-verbs"), nil
}

// polls reports whether a socket has one of those events now, or has ended.
func polls(socket syscall.Conn, events int16) (ready bool) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { ready = hasEvents(fd, events) }) // fails only once closed
	}
	return ready
}

func hasEvents(fd uintptr, events int16) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}
