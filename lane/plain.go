package lane

import "github.com/tagwire/tagwire/proto"

// plainConn is a connection with short cuts for one plain frame, whose header has
// only Kind and A. They let a small message go between a caller's buffer and a
// ring in one call. Shared memory has them.
type plainConn interface {
	PostPlain(kind uint8, a uint64, payload []byte) bool
	PeekPlain(kind uint8, spins int) (a uint64, payload []byte)
	SkipPlain(size int)
}

// CanPeek reports whether the lane has PeekMessage. It is safe from any goroutine.
func (l *Lane) CanPeek() bool { return l.plain != nil }

// PeekMessage returns the next frame, if it is an eager tagged message with no
// meta, and otherwise a nil payload. It waits for a frame for up to spins loads.
// The payload is valid until the lane is next used, and the peer can rewrite it.
func (l *Lane) PeekMessage(spins int) (tag uint64, payload []byte) {
	return l.plain.PeekPlain(proto.KindEager, spins)
}

// SkipMessage consumes the message that PeekMessage returned, of size bytes.
func (l *Lane) SkipMessage(size int) {
	l.counters.FramesReceived++
	l.counters.BytesReceived += uint64(size)
	l.pulse.heard = true
	l.plain.SkipPlain(size)
}

// KeepPolling keeps the lane in its CQ's poll set, which does not see the work
// that is done through PeekMessage.
func (l *Lane) KeepPolling() { l.bell.Heat() }
