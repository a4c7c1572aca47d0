//go:build !tagwire_portable

package completion

import (
	"os"
	"slices"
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
	fd      int
	file    *os.File // owns fd
	raw     syscall.RawConn
	watches map[int32]*watch
	spent   []*watch // see watch
	events  [64]unix.EpollEvent
	last    *watch // that had the latest event
	repeats bool   // it had the one before too

	ready       func(fd uintptr) bool // isReady, bound once so that wait does not allocate
	woken       bool                  // waiter only
	interrupted atomic.Bool
	waiting     atomic.Bool
}

// watch is a descriptor in the epoll set.
//
// The kernel's own one-shot mode would cost a system call for every sleep. So a request
// for one event stays in the kernel after it is spent, since the next is likely to be
// the same. It is cancelled if it fires again, or is not renewed soon.
type watch struct {
	fd     int
	bell   *Bell
	events uint32 // as the kernel has them
	wanted bool   // the next event rings the bell
	listed bool   // in poller.spent
	since  uint64 // when it was spent, by the CQ's clock
}

// The events of a standing watch, and of one that is cancelled. The kernel reports
// errors regardless, so that one has a single shot.
const (
	standing  = unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLET
	cancelled = unix.EPOLLONESHOT
)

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
	p.watches = make(map[int32]*watch)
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
	return p.control(b, fd, standing)
}

func (p *poller) watchOnce(b *Bell, fd int, interest Interest) error {
	var events uint32
	if interest&Readable != 0 {
		events |= unix.EPOLLIN | unix.EPOLLRDHUP
	}
	if interest&Writable != 0 {
		events |= unix.EPOLLOUT
	}
	return p.control(b, fd, events)
}

func (p *poller) control(b *Bell, fd int, events uint32) error {
	w, op := p.watches[int32(fd)], unix.EPOLL_CTL_MOD
	if w == nil {
		w, op = &watch{fd: fd, events: cancelled}, unix.EPOLL_CTL_ADD
	}
	if err := p.set(w, op, events); err != nil {
		return err
	}
	w.bell, w.wanted = b, true
	if op == unix.EPOLL_CTL_ADD {
		p.watches[int32(fd)] = w
	}
	return nil
}

func (p *poller) set(w *watch, op int, events uint32) error {
	if events == w.events {
		return nil
	}
	if err := unix.EpollCtl(p.fd, op, w.fd, &unix.EpollEvent{Events: events, Fd: int32(w.fd)}); err != nil {
		return os.NewSyscallError("epoll_ctl", err)
	}
	w.events = events
	return nil
}

// cancel can fail only for a descriptor that has left the set.
func (p *poller) cancel(w *watch) { _ = p.set(w, unix.EPOLL_CTL_MOD, cancelled) }

func (p *poller) unwatch(fd int) {
	if w := p.watches[int32(fd)]; w != nil {
		delete(p.watches, int32(fd))
		w.events, w.bell, w.wanted = cancelled, nil, false   // its number may be reused
		_ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_DEL, fd, nil) // closing fd removes it too
	}
}

// collect heats the sources whose descriptors have events.
func (p *poller) collect(clock uint64) {
	if len(p.spent) > 0 {
		p.cancelSpent(clock)
	}
	if len(p.watches) == 0 {
		return
	}
	for _, event := range p.events[:epollNow(p.fd, p.events[:])] {
		switch w := p.watches[event.Fd]; {
		case w == nil:
		case !w.wanted:
			p.cancel(w)
		default:
			p.last, p.repeats = w, w == p.last
			p.fire(w, clock)
		}
	}
}

// guess heats the source that has had the latest events, which saves asking the kernel
// if it has this one too. If not, the event stays there, since it is level-triggered.
func (p *poller) guess(clock uint64) bool {
	w := p.last
	if !p.repeats || !w.wanted || w.events == standing {
		return false
	}
	p.fire(w, clock)
	return true
}

func (p *poller) fire(w *watch, clock uint64) {
	w.bell.fired = true
	w.bell.Heat()
	if w.events == standing {
		return
	}
	if w.wanted, w.since = false, clock; !w.listed {
		w.listed = true
		p.spent = append(p.spent, w)
	}
}

// cancelSpent spares a source that is being polled from waking a thread as well.
func (p *poller) cancelSpent(clock uint64) {
	p.spent = slices.DeleteFunc(p.spent, func(w *watch) bool {
		w.listed = !w.wanted && clock-w.since < kernelInterval
		if !w.wanted && !w.listed {
			p.cancel(w)
		}
		return !w.listed
	})
}

func (p *poller) wait() {
	p.waiting.Store(true)
	if !p.interrupted.Load() {
		p.woken = false
		if err := p.raw.Read(p.ready); err != nil { // the deadline, set by interrupt
			_ = p.file.SetReadDeadline(time.Time{})
		}
		ensurePreemption()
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
