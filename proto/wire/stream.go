package wire

import (
	"math"

	"github.com/tagwire/tagwire/hwio"
)

// The frames of streams. In all but the last two, A is the sender's [StreamID].
const (
	// KindOpen puts a stream in the peer's backlog.
	//	B: the bytes that the peer may send
	KindOpen = 56
	// KindOpened says that a stream has left the backlog.
	//	Code: 0 if it was accepted, 1 if it was refused
	KindOpened = 57
	// KindBytes carries a stream's next bytes.
	//	Code: 1 if they use up the sender's window, or else 0  payload: the bytes
	KindBytes = 58
	// KindWindow lets the peer send more.
	//	B: all the bytes that it may send, from the stream's start
	KindWindow = 59
	// KindEnd follows a stream's last bytes.
	//	Code: 1 if the sender has stopped reading too, or else 0
	KindEnd = 60
	// KindNoStreams says that the sender will refuse every stream from now on.
	KindNoStreams = 61
	// KindStreamsOnly says that the sender will use the endpoint only for streams.
	KindStreamsOnly = 62
)

const (
	// StreamBacklog bounds one peer's streams that wait to be accepted. Past it,
	// the opener waits.
	StreamBacklog = 128
	// MinWindow is a stream's first window, in bytes.
	MinWindow = 64 << 10
	// MaxWindow is how far a window can grow, by doubling.
	MaxWindow = 4 << 20
)

// StreamID is one side's name for a stream: twice its number among its opener's
// streams, plus one if this side opened it.
type StreamID uint64

// OwnStream returns the id of the nth stream that this side opens, from 1.
func OwnStream(n uint64) StreamID { return StreamID(n<<1 | 1) }

// StreamOf returns this side's id for the stream that a frame from the peer names.
func StreamOf(h hwio.Header) StreamID { return StreamID(h.A ^ 1) }

// Own reports whether this side opened the stream.
func (id StreamID) Own() bool { return id&1 == 1 }

// Switch encodes a Code that is 0 or 1.
func Switch(on bool) uint16 {
	if on {
		return 1
	}
	return 0
}

// SwitchOf decodes a Code that is 0 or 1.
func SwitchOf(h hwio.Header) (bool, error) {
	if h.Code > 1 {
		return false, Violation("frame of kind %d has code %d", h.Kind, h.Code)
	}
	return h.Code == 1, nil
}

// StreamWindow is a reader's account of what its peer may send. The three totals
// only grow, and read <= arrived <= granted <= read + size.
type StreamWindow struct {
	size                   int
	granted, arrived, read uint64
	pinched                bool // the writer has run out since the window last grew
}

// Size returns the most that can be waiting to be read.
func (w *StreamWindow) Size() int { return w.size }

// Arrive accounts for n bytes. Last says that the writer has no window left.
func (w *StreamWindow) Arrive(n int, last bool) error {
	if n == 0 || uint64(n) > w.granted-w.arrived {
		return Violation("%d bytes for a stream whose window has %d left", n, w.granted-w.arrived)
	}
	w.arrived += uint64(n)
	w.pinched = w.pinched || last
	return nil
}

// Read accounts for bytes that the program has taken.
func (w *StreamWindow) Read(n int) { w.read += uint64(n) }

// Due reports whether a grant is worth a frame.
func (w *StreamWindow) Due() bool { return w.read+uint64(w.size)-w.granted > uint64(w.size/4) }

// GrantCanWait reports whether the writer has room, and the reader has had all that came. It is
// then about to answer or to poll, and a grant can leave with that.
func (w *StreamWindow) GrantCanWait() bool { return w.read == w.arrived && w.arrived < w.granted }

// Shortfall returns how much the window should grow: nothing, unless it is what
// holds the writer back while the reader keeps up.
func (w *StreamWindow) Shortfall() int {
	if !w.pinched || w.arrived-w.read > uint64(w.size/4) {
		return 0
	}
	return min(w.size, MaxWindow-w.size)
}

// Grow enlarges the window by n bytes.
func (w *StreamWindow) Grow(n int) { w.size, w.pinched = w.size+n, false }

// Grant promises all that the window allows, and returns the new total.
func (w *StreamWindow) Grant() uint64 {
	w.granted = w.read + uint64(w.size)
	return w.granted
}

// StreamCredit is a writer's account of the same. Always sent <= granted.
type StreamCredit struct{ granted, sent uint64 }

// Raise takes in a total from the peer.
func (c *StreamCredit) Raise(total uint64) error {
	if total < c.granted {
		return Violation("a stream's window fell from %d to %d", c.granted, total)
	}
	c.granted = total
	return nil
}

// Left returns how many bytes may be sent.
func (c *StreamCredit) Left() int { return int(min(c.granted-c.sent, math.MaxInt32)) }

// Spend accounts for bytes that were sent.
func (c *StreamCredit) Spend(n int) { c.sent += uint64(n) }
