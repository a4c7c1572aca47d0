//go:build !tagwire_portable

package shm

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
)

// One side may have this much on offer to its peer. Past it Share fails, and
// loans go by address.
const (
	maxPeerSegments     = 1024
	maxPeerSegmentBytes = 1 << 40
)

var (
	errPeerSegments = fmt.Errorf("%w: one peer maps at most %d segments and %d GiB",
		hwio.ErrTooLarge, maxPeerSegments, maxPeerSegmentBytes>>30)
	errBacklog = errors.New("the peer has yet to take the segments that it was sent")
)

// exports is the segments that this side has passed to the peer.
type exports struct {
	socket socket

	mu         sync.Mutex // also held while sending
	closed     bool
	offers     map[offerKey]*offer
	bytes      int64 // of offers
	lastHandle uint64
	// unsent lists withdrawals for which the socket had no room. They go before
	// any offer, so the peer never counts more than this side does.
	unsent []uint64
}

type offerKey struct {
	segment uint64
	access  hwio.Access
}

type offer struct {
	handle uint64
	bytes  int64
	stop   func() // ends the segment's OnClose; nil until that has returned
}

// share returns the handle of s, and passes it to the peer on first use.
func (e *exports) share(s hwio.Segment, access hwio.Access) (handle uint64, err error) {
	key := offerKey{s.ID(), access}
	e.mu.Lock()
	o := e.offers[key]
	e.mu.Unlock()
	if o != nil {
		return o.handle, nil
	}

	// The segment has locks of its own, so it is never called under mu.
	fd, err := s.Descriptor(access)
	if err != nil {
		return 0, err
	}
	o, fresh, err := e.offer(key, fd)
	if err != nil {
		return 0, err
	}
	if fresh {
		stop := s.OnClose(func() { e.withdraw(key) })
		e.mu.Lock()
		o.stop = stop
		closed := e.closed
		e.mu.Unlock()
		if closed {
			stop()
		}
	}
	return o.handle, nil
}

// offer sends fd, unless another goroutine just has.
func (e *exports) offer(key offerKey, fd int) (o *offer, fresh bool, err error) {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return nil, false, os.NewSyscallError("fstat", err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.closed:
		return nil, false, hwio.ErrClosed
	case e.offers[key] != nil:
		return e.offers[key], false, nil
	case len(e.offers) == maxPeerSegments || stat.Size > maxPeerSegmentBytes-e.bytes:
		return nil, false, errPeerSegments
	}
	n := notice{offerReadOnly, e.lastHandle + 1}
	if key.access == hwio.ReadWrite {
		n.kind = offerReadWrite
	}
	if err = e.flush(); err == nil {
		err = e.socket.send(n.encode(), fd)
	}
	if errors.Is(err, unix.EAGAIN) {
		err = errBacklog
	}
	if err != nil {
		return nil, false, err
	}
	if e.offers == nil {
		e.offers = make(map[offerKey]*offer)
	}
	o = &offer{handle: n.handle, bytes: stat.Size}
	e.offers[key] = o
	e.bytes += o.bytes
	e.lastHandle = o.handle
	return o, true, nil
}

func (e *exports) withdraw(key offerKey) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if o := e.offers[key]; o != nil {
		delete(e.offers, key)
		e.bytes -= o.bytes
		e.unsent = append(e.unsent, o.handle)
		_ = e.flush() // what remains goes with the next offer or Trim
	}
}

// retry sends the withdrawals that were held up.
func (e *exports) retry() {
	e.mu.Lock()
	defer e.mu.Unlock()
	_ = e.flush()
}

func (e *exports) flush() error {
	for ; len(e.unsent) > 0; e.unsent = e.unsent[1:] {
		if err := e.socket.send(notice{withdraw, e.unsent[0]}.encode(), noFile); err != nil {
			return err
		}
	}
	return nil
}

func (e *exports) close() {
	var stops []func()
	e.mu.Lock()
	for _, o := range e.offers {
		if o.stop != nil {
			stops = append(stops, o.stop)
		}
	}
	e.closed, e.offers, e.unsent = true, nil, nil
	e.mu.Unlock()
	for _, stop := range stops {
		stop()
	}
}
