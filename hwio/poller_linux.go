//go:build !tagwire_portable

package hwio

import (
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// poller watches descriptors with an epoll instance of its own. It sleeps by
// waiting for that instance in the runtime's poller: a goroutine blocked in
// epoll_wait would keep its processor until the runtime noticed, which can take
// milliseconds.
type poller struct {
	fd     int
	file   *os.File // owns fd
	raw    syscall.RawConn
	bells  map[int32]*Bell
	events [64]unix.EpollEvent

	ready       func(fd uintptr) bool // isReady, bound once so that wait does not allocate
	woken       bool                  // waiter only
	interrupted atomic.Bool
	waiting     atomic.Bool
}

func (p *poller) open() error {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	// The runtime polls only descriptors that are non-blocking.
	if err := unix.SetNonblock(fd, true); err != nil {
		_ = unix.Close(fd)
		return os.NewSyscallError("fcntl", err)
	}
	p.fd, p.file = fd, os.NewFile(uintptr(fd), "tagwire-cq")
	p.bells = make(map[int32]*Bell)
	p.ready = p.isReady
	if p.raw, err = p.file.SyscallConn(); err == nil {
		err = p.file.SetReadDeadline(time.Time{}) // fails if the runtime refused the descriptor
	}
	if err != nil {
		_ = p.file.Close()
	}
	return err
}

func (p *poller) close() error { return p.file.Close() }

func (p *poller) watch(b *Bell, fd int) error {
	return p.control(b, fd, unix.EPOLLIN|unix.EPOLLRDHUP|unix.EPOLLET)
}

func (p *poller) watchOnce(b *Bell, fd int, interest Interest) error {
	events := uint32(unix.EPOLLONESHOT)
	if interest&Readable != 0 {
		events |= unix.EPOLLIN | unix.EPOLLRDHUP
	}
	if interest&Writable != 0 {
		events |= unix.EPOLLOUT
	}
	return p.control(b, fd, events)
}

func (p *poller) control(b *Bell, fd int, events uint32) error {
	op := unix.EPOLL_CTL_ADD
	if p.bells[int32(fd)] != nil {
		op = unix.EPOLL_CTL_MOD
	}
	if err := unix.EpollCtl(p.fd, op, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)}); err != nil {
		return os.NewSyscallError("epoll_ctl", err)
	}
	p.bells[int32(fd)] = b
	return nil
}

func (p *poller) unwatch(fd int) {
	if p.bells[int32(fd)] != nil {
		delete(p.bells, int32(fd))
		_ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_DEL, fd, nil) // closing fd removes it too
	}
}

// collect heats the sources whose descriptors have events.
func (p *poller) collect() {
	if len(p.bells) == 0 {
		return
	}
	for _, event := range p.events[:epollNow(p.fd, p.events[:])] {
		if b := p.bells[event.Fd]; b != nil {
			b.fired = true
			b.Heat()
		}
	}
}

func (p *poller) wait() {
	p.waiting.Store(true)
	if !p.interrupted.Load() {
		p.woken = false
		if err := p.raw.Read(p.ready); err != nil { // the deadline, set by interrupt
			_ = p.file.SetReadDeadline(time.Time{})
		}
	}
	p.waiting.Store(false)
	p.interrupted.Store(false)
}

// isReady is asked before the waiter parks, and again each time that it wakes.
func (p *poller) isReady(uintptr) bool {
	if p.woken {
		return true
	}
	p.woken = true
	return readableNow(p.fd)
}

// interrupt readies the waiter through a deadline, which needs no system call.
func (p *poller) interrupt() {
	if !p.interrupted.Swap(true) && p.waiting.Load() {
		_ = p.file.SetReadDeadline(time.Unix(1, 0)) // fails only once closed
	}
}
