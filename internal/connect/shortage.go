package connect

import (
	"io"
	"net"
	"syscall"

	"github.com/tagwire/tagwire/internal/threadlimit"
)

// A listener that is out of descriptors says so, wherever it runs out:
//
//   - before accept, it gives up a spare one to take the socket;
//   - while a transport connects, it denies the dial if no other is left to try;
//   - for what follows its last word, it checks before that word.

// deniedShortage is the denial of a listener that failed with err for want of descriptors.
func deniedShortage(err error) *denial {
	return &denial{deniedBusy, "the listener is out of file descriptors: " + reasonOf(err)}
}

// checkRoom returns a denial unless n more descriptors can be opened.
func checkRoom(socket net.Conn, n int) error {
	for range n {
		var s spare
		defer s.release()
		if err := s.hold(socket); isShortage(err) {
			return deniedShortage(err)
		}
	}
	return nil
}

// checkRoomInCrowd is checkRoom for handshakes that may all come to it at once. The descriptors
// are then opened outside the limiter, since others could take them during a second wait.
func checkRoomInCrowd(socket net.Conn, n int) (err error) {
	threadlimit.Do(func() { err = checkRoom(socket, n) })
	return err
}

// descriptorsToStart is the most that the session opens after its handshake.
func (o *opening) descriptorsToStart() int {
	queues := len(o.session.Conns) - 1 // each further lane may be the first to need one
	if o.c.cfg.Dedicated {
		queues += 2 // for the endpoint and its first lane
	}
	return max(queues, min(o.tcpLanes, 1)) // a socket is duplicated as it becomes a lane
}

// spare holds the place of one descriptor. The zero value holds none.
type spare struct {
	fd   int
	held bool
}

// hold duplicates a net.Conn or a net.Listener, unless a place is held already.
func (s *spare) hold(socket io.Closer) (err error) {
	if !s.held {
		control(socket, func(fd uintptr) {
			s.fd, err = duplicate(fd)
			s.held = err == nil
		})
	}
	return err
}

// release reports whether there was a place to give up.
func (s *spare) release() bool {
	held := s.held
	if s.held = false; held {
		closeDuplicate(s.fd)
	}
	return held
}

// control calls f with the descriptor of socket, if it has one and is open.
func control(socket io.Closer, f func(fd uintptr)) {
	if conn, ok := socket.(syscall.Conn); ok {
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Control(f)
		}
	}
}
