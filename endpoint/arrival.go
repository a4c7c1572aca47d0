package endpoint

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/proto"
)

// arrival is a message that no receive has finished with: whole in buf, or
// announced. Its matcher's lock guards it, until it becomes a user's Message.
type arrival struct {
	node   proto.Arrived[*recvOp, *arrival]
	held   fifo.Link[*arrival] // in origin.held
	origin *origin

	buf     []byte // meta, then the payload unless it is announced
	meta    int
	credit  int      // charged to its origin, while the matcher keeps it
	inbound *inbound // nil unless it is announced
	framed  bool
	expiry  time.Duration // of a request, on the actor's clock; 0 means none

	// generation counts the times that it has been recycled, so that a stale
	// Message cannot recycle it again.
	generation atomic.Uint32
}

func (a *arrival) address(o *origin, tag uint64) {
	a.origin = o
	a.node.Tag, a.node.From, a.node.Owner = tag, &o.lists, a
}

func (a *arrival) payload() []byte { return a.buf[a.meta:] }

func (a *arrival) info() Info {
	info := Info{Tag: a.node.Tag, Len: len(a.buf) - a.meta, From: a.origin.ep}
	if a.inbound != nil {
		info.Len = a.inbound.size
	}
	return info
}

// Buffers are pooled in powers of two, up to maxPooled bytes. Larger ones are
// left to the garbage collector.
const (
	minClass  = 6 // proto.MinBuffer
	maxClass  = 24
	maxPooled = 1 << maxClass
)

var arrivalPools [maxClass - minClass + 1]sync.Pool

func classOf(n int) int { return bits.Len(uint(max(n, proto.MinBuffer) - 1)) }

// newArrival returns an arrival with a buffer of n bytes, which are not cleared.
func newArrival(n int) *arrival {
	if n > maxPooled {
		return &arrival{buf: make([]byte, n)}
	}
	class := classOf(n)
	if a, ok := arrivalPools[class-minClass].Get().(*arrival); ok {
		a.buf = a.buf[:n]
		return a
	}
	return &arrival{buf: make([]byte, n, 1<<class)}
}

// recycle frees an arrival from newArrival that is in no queue.
func (a *arrival) recycle() {
	if cap(a.buf) <= maxPooled {
		a.origin, a.node.From = nil, nil
		arrivalPools[classOf(cap(a.buf))-minClass].Put(a)
	}
}

// onEager handles a whole message.
func (e *Endpoint) onEager(h hwio.Header, payload []byte) error {
	if h.Code >= proto.Spaces || len(payload) > proto.MaxEager {
		return proto.Violation("eager message of %d bytes in space %d", len(payload), h.Code)
	}
	e.counters.received[proto.Eager].add(len(payload) - min(int(h.Aux), len(payload)))
	if proto.Space(h.Code) == proto.Replies {
		return e.onReply(h, payload)
	}
	return e.origins[h.Code].deliver(h, payload)
}

// copyArrival makes an arrival of an eager frame.
func (o *origin) copyArrival(h hwio.Header, payload []byte) (*arrival, error) {
	meta, _, err := proto.CutMeta(h, payload)
	if err != nil {
		return nil, err
	}
	a := newArrival(len(payload))
	copy(a.buf, payload)
	a.meta, a.framed = len(meta), h.Flags&proto.FlagFramed != 0
	a.address(o, h.A)
	return a, o.ep.checkArrival(a)
}

// checkArrival checks a message in our own copy, which the peer cannot rewrite.
func (e *Endpoint) checkArrival(a *arrival) error {
	if e.life.byeReceived || e.life.finReceived && a.origin.space == proto.Tags {
		return proto.Violation("a message after the sender's last")
	}
	if a.origin.space == proto.Requests {
		return e.checkRequest(a)
	}
	if !a.framed {
		return nil
	}
	_, err := proto.ParseLengths(nil, a.buf[:a.meta], a.info().Len)
	return err
}
