package lane

import (
	"math/bits"
	"sync"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto"
)

const (
	// maxForwarded bounds the bytes of frames that wait in the mailbox of a host
	// on another CQ. Past it, the lane stops reading.
	maxForwarded = 1 << 20
	// forwardOverhead is what each such frame counts beside its payload.
	forwardOverhead = 128
)

// receive is the reading half of a poll.
func (l *Lane) receive() (moved bool) {
	if l.paused() {
		return false
	}
	moved, err := l.conn.Poll((*laneActor)(l))
	switch {
	case err != nil:
		l.fail(err)
	case moved:
		l.pulse.heard = true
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
	more = true
	if h.Kind == proto.KindEager && l.direct && h.Flags == 0 && h.Code == 0 && h.Aux == 0 {
		var taken bool
		if taken, more = l.Host.Message(h.A, payload); taken {
			return more
		}
	}
	switch h.Kind {
	case proto.KindData:
		l.land(h, payload)
	case proto.KindFlush:
		l.answerFlush(h.A)
	case proto.KindFlushed:
		l.flushed(h.A)
	case proto.KindPing:
		l.pulse.beats++
		l.beat(&l.pulse.pong, proto.KindPong)
	case proto.KindPong:
		l.pulse.beats++
	default:
		l.forward(h, payload)
	}
	return more && !l.broken && !l.paused()
}

// forward passes a frame to the host.
func (l *Lane) forward(h hwio.Header, payload []byte) {
	if l.direct {
		l.Host.Frame(l, h, payload)
		return
	}
	n := newFrameNote(len(payload))
	n.from, n.header, n.payload = l, h, append(n.payload[:0], payload...)
	l.forwarded.Add(n.size())
	l.HostRef.Tell(n)
}

// frameNote is a copy of a frame, for a host on another CQ.
type frameNote struct {
	from    *Lane
	header  hwio.Header
	payload []byte
}

// frameNotes has a pool for each power of two, so that what a note counts against
// maxForwarded follows from its own frame, and not from an earlier, larger one.
var frameNotes [bits.UintSize]sync.Pool

func noteClass(size int) int { return bits.Len(uint(max(size, proto.MinBuffer) - 1)) }

func newFrameNote(size int) *frameNote {
	class := noteClass(size)
	if n, ok := frameNotes[class].Get().(*frameNote); ok {
		return n
	}
	return &frameNote{payload: make([]byte, 0, 1<<class)}
}

func (n *frameNote) size() int64 { return int64(cap(n.payload)) + forwardOverhead }

func (n *frameNote) Open() {
	l, size := n.from, n.size()
	l.Host.Frame(l, n.header, n.payload)
	n.from = nil
	frameNotes[noteClass(cap(n.payload))].Put(n)
	if left := l.forwarded.Add(-size); left <= maxForwarded && left+size > maxForwarded {
		l.bell.Ring()
	}
}

// land copies a data frame to its destination. Data for a transfer that has
// ended is dropped.
func (l *Lane) land(h hwio.Header, payload []byte) {
	if landing := l.enterLanding(h, len(payload)); landing != nil {
		l.reserved = landing
		landing.write(int(h.B), payload)
		l.reserved = nil
		l.landed(landing, h, len(payload))
	}
}

func (a *laneActor) Reserve(h hwio.Header, size int) []byte {
	l := (*Lane)(a)
	if h.Kind != proto.KindData {
		return l.place(h, size)
	}
	landing := l.enterLanding(h, size)
	if landing == nil {
		return nil
	}
	if landing.memory.Kind != hwio.Host {
		landing.leave()
		return nil
	}
	l.reserved = landing
	return landing.memory.Bytes[landing.offset+int(h.B):][:size]
}

func (a *laneActor) Release(h hwio.Header, size int, whole bool) {
	l, landing := (*Lane)(a), a.reserved
	if h.Kind != proto.KindData {
		l.placed(h, size, whole)
		return
	}
	l.reserved = nil
	if !whole {
		landing.leave()
		return
	}
	l.counters.FramesReceived++
	l.counters.BytesReceived += uint64(size)
	l.landed(landing, h, size)
}

// enterLanding returns the open landing that a data frame fits in, or nil.
func (l *Lane) enterLanding(h hwio.Header, size int) *Landing {
	landing, err := l.Landings.enter(PartID{h.A, h.Aux})
	if err != nil {
		l.fail(err)
	}
	if landing != nil && (size > landing.size || h.B > uint64(landing.size-size)) {
		landing.leave()
		l.fail(proto.Violation("%d bytes at offset %d of a part of %d", size, h.B, landing.size))
		return nil
	}
	return landing
}

func (l *Lane) landed(landing *Landing, h hwio.Header, size int) {
	landing.count(h.B, size)
	landing.leave()
	if h.Flags&proto.FlagCounted != 0 {
		l.forward(hwio.Header{Kind: proto.KindATP, Flags: proto.FlagCounted, A: h.A, Aux: h.Aux, B: uint64(size)}, nil)
	}
}
