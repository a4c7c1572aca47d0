package lane

import (
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/sizepool"
	"github.com/tagwire/tagwire/proto/wire"
)

const (
	// maxForwarded bounds the bytes of frames that wait in the mailbox of a host
	// on another CQ. Past it, the lane stops reading.
	maxForwarded = 1 << 20
	// forwardOverhead is what each such frame counts beside its payload.
	forwardOverhead = 128
	// pollFrames ends a poll, so that its messages are used while they are in the
	// cache, and other lanes get their turn.
	pollFrames = 64
)

// receive is the reading half of a poll.
func (l *Lane) receive() (moved bool) {
	if l.paused() {
		return false
	}
	l.delivered = 0
	onDevice, frames := len(l.ops) > 0, l.counters.FramesReceived
	moved, err := l.conn.Poll((*laneActor)(l))
	switch {
	case err != nil:
		l.fail(err)
	case moved:
		// The device of a stopped peer still completes reads and writes.
		l.keepalive.heard = l.keepalive.heard || !onDevice || l.counters.FramesReceived != frames
	case l.out.err != nil:
		l.fail(l.out.err)
	}
	return moved
}

// paused reports whether the host is behind. A closing lane reads on regardless,
// since nothing would resume it.
func (l *Lane) paused() bool { return !l.direct && !l.closed && l.forwarded.Load() > maxForwarded }

func (a *laneActor) Deliver(h hwio.Header, payload []byte) (more bool) {
	l := (*Lane)(a)
	l.counters.FramesReceived++
	l.counters.BytesReceived += uint64(len(payload))
	l.ref.Moved(len(payload))
	more = true
	switch h.Kind {
	case wire.KindData:
		l.ref.Copied(len(payload))
		l.land(h, payload)
	case wire.KindFlush:
		l.answerFlush(h.A)
	case wire.KindFlushed:
		l.flushed(h.A)
	case wire.KindPing:
		l.keepalive.beats++
		l.beat(&l.keepalive.pong, wire.KindPong)
	case wire.KindPong:
		l.keepalive.beats++
	default:
		more = l.forward(h, payload)
	}
	l.delivered++
	return (more && l.delivered < pollFrames && !l.keepalive.due.Load() || l.closed) && !l.broken && !l.paused()
}

// forward passes a frame to the host.
func (l *Lane) forward(h hwio.Header, payload []byte) (more bool) {
	if l.direct {
		return l.Host.Frame(h, payload)
	}
	n := newForwarded(len(payload))
	n.from, n.Header, n.Payload = l, h, append(n.Payload[:0], payload...)
	l.forwarded.Add(n.size())
	l.HostRef.Tell(n)
	return true
}

// Forwarded is a copy of a frame, for a host on another CQ.
type Forwarded struct {
	hwio.Frame
	from *Lane
}

var forwardedPool sizepool.Pool[Forwarded]

func newForwarded(size int) *Forwarded {
	if n := forwardedPool.Get(size); n != nil {
		return n
	}
	return &Forwarded{Frame: hwio.Frame{Payload: make([]byte, 0, sizepool.Capacity(size))}}
}

func (n *Forwarded) size() int64 { return int64(cap(n.Payload)) + forwardOverhead }

// Free follows the host's handling of the frame, and lets its lane read on.
func (n *Forwarded) Free() {
	l, size := n.from, n.size()
	n.from = nil
	forwardedPool.Put(n, cap(n.Payload))
	if left := l.forwarded.Add(-size); left <= maxForwarded && left+size > maxForwarded {
		l.bell.Ring()
	}
}

// land copies a data frame to its destination. Data for a transfer that has
// ended is dropped.
func (l *Lane) land(h hwio.Header, payload []byte) {
	if recvTarget := l.enterRecvTarget(h, len(payload)); recvTarget != nil {
		l.reserved = recvTarget
		recvTarget.Write(h.B, payload)
		l.reserved = nil
		l.landed(recvTarget, h, len(payload))
	}
}

func (a *laneActor) Reserve(h hwio.Header, size int) []byte {
	l := (*Lane)(a)
	if h.Kind != wire.KindData {
		return l.place(h, size)
	}
	recvTarget := l.enterRecvTarget(h, size)
	if recvTarget == nil {
		return nil
	}
	place := recvTarget.Place(h.B, size)
	if place == nil {
		recvTarget.Leave()
		return nil
	}
	l.reserved = recvTarget
	return place
}

func (a *laneActor) Release(h hwio.Header, size int, whole bool) {
	l, recvTarget := (*Lane)(a), a.reserved
	if h.Kind != wire.KindData {
		l.placed(h, size, whole)
		return
	}
	l.reserved = nil
	if !whole {
		recvTarget.Leave()
		return
	}
	l.counters.FramesReceived++
	l.counters.BytesReceived += uint64(size)
	l.landed(recvTarget, h, size)
}

// enterRecvTarget returns the open receive target that a data frame fits in, or nil.
func (l *Lane) enterRecvTarget(h hwio.Header, size int) *RecvTarget {
	id := PartID{Transfer: h.A, Part: h.Aux}
	if h.Flags&wire.FlagEarly != 0 && l.RecvTargets.dropsEarly(id) {
		return nil
	}
	recvTarget, err := l.RecvTargets.Enter(id, h.B, size)
	if err != nil {
		l.fail(err)
	}
	return recvTarget
}

func (l *Lane) landed(recvTarget *RecvTarget, h hwio.Header, size int) {
	recvTarget.Count(h.B, size)
	recvTarget.Leave()
	if h.Flags&wire.FlagCounted != 0 {
		l.forward(hwio.Header{Kind: wire.KindATP, Flags: wire.FlagCounted, A: h.A, Aux: h.Aux, B: uint64(size)}, nil)
	}
}

func (l *Lane) place(h hwio.Header, size int) (place []byte) {
	if l.direct {
		place = l.Host.Place(h, size)
	}
	return place
}

func (l *Lane) placed(h hwio.Header, size int, whole bool) {
	if whole {
		l.counters.FramesReceived++
		l.counters.BytesReceived += uint64(size)
	}
	l.Host.Placed(h, whole)
}
