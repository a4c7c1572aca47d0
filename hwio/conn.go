package hwio

import "time"

// Header is the fixed part of a frame. A transport delivers it unchanged and
// gives no meaning to any field.
type Header struct {
	Kind, Flags uint8
	Code        uint16
	Aux         uint32
	A, B        uint64
}

// Frame is the unit that a [Conn] delivers whole or not at all.
type Frame struct {
	Header  Header
	Payload []byte // at most Caps.MaxPayload bytes
}

// MinPayload is the smallest Caps.MaxPayload that a transport may state.
const MinPayload = 32 << 10

// Conn is one reliable, ordered, two-way flow of frames. One goroutine at a
// time uses it, though not always the same one. No method blocks, and none
// keeps a caller's memory after it returns.
type Conn interface {
	// Caps describes the connection. Its result never changes.
	Caps() Caps

	// Attach is called once, before any method below except Close. If it fails, only
	// Close follows.
	Attach(bell *Bell) error

	// Post sends frames in order and reports how many have left the process.
	// Taking fewer than all means full, not broken. Part of frames[taken] may
	// have left: the next Post must start with that same frame, unless Abandon
	// comes first. Of the bell's methods, Post and Abandon may call only Ring.
	Post(frames []Frame) (taken int, err error)

	// Abandon ensures that the first frame which the last Post did not take is
	// never delivered.
	Abandon()

	// Poll hands a bounded number of arrived frames to sink. It reports whether
	// anything moved, part of a frame included. It returns an error only after
	// every frame that arrived whole, even if Post has failed; the error is
	// io.EOF if the peer closed or died.
	Poll(sink Sink) (moved bool, err error)

	// Arm asks for the bell to ring once Poll has work (Readable) or Post has
	// room (Writable). It returns false if that may be so already. The next
	// Poll may cancel the request.
	Arm(interest Interest) bool

	// Close frees the connection. Frames that were taken still arrive, and the
	// peer's Poll then fails.
	Close() error
}

// Sink receives what [Conn.Poll] finds. Its methods may call Post, Abandon and
// the [RDMA] methods of the connection, but not Poll or Close.
type Sink interface {
	// Deliver hands over a whole frame. The payload is valid only during the
	// call, and may be memory that the peer can rewrite. A false result asks
	// Poll to return before the next frame; this one is consumed either way.
	Deliver(h Header, payload []byte) (more bool)

	// Reserve lets a transport read a payload of size bytes straight into its
	// destination, in place of Deliver. A nil result declines. Otherwise the
	// transport must call Release before Poll returns, and reserve again to
	// continue. If that is declined, nobody wants the frame: skip the rest.
	Reserve(h Header, size int) []byte

	// Release ends a reservation. Whole says that the frame has now arrived.
	Release(h Header, size int, whole bool)

	// Complete reports the end of an operation given to [RDMA.Start].
	Complete(op *Op, err error)
}

// Trimmer is a [Conn] that can give memory back while it is idle.
type Trimmer interface {
	// Trim is called now and then while only heartbeats cross the connection.
	Trim()
}

// Lingerer is a [Conn] that may keep a descriptor or a goroutine after Close, for
// as long as its output needs them.
type Lingerer interface {
	// Linger follows Close, and returns nil if nothing is kept. Otherwise done is
	// called, on another goroutine, once all is freed. Cut hastens that, at the
	// risk of the output.
	Linger(done func()) (cut func())
}

// Caps describes a connection to the layers above it.
type Caps struct {
	Transport string
	Device    string // the interface or device in use, if any

	// MaxPayload is the largest payload of a frame, the same on both sides and
	// at least MinPayload.
	MaxPayload int

	Latency   time.Duration // of a small frame, one way
	Overhead  time.Duration // of one Post
	Bandwidth float64       // of frames, in bytes a second
	// DirectBandwidth is that of [RDMA] reads and writes. Zero means Bandwidth.
	DirectBandwidth float64

	// Syscalls says that an empty Poll costs a system call.
	Syscalls bool
}
