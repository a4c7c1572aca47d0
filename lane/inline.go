package lane

import (
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto/wire"
)

// TryInline is TryPost for an inline frame: see [InlineConn].
func (l *Lane) TryInline(kind uint8, code uint16, a uint64, payload []byte) bool {
	if l.inline == nil || l.out.queue.Len() > 0 || !l.canPost() || !l.inline.PostInline(kind, code, a, payload) {
		return l.TryPost(hwio.Header{Kind: kind, Code: code, A: a}, payload)
	}
	l.counters.FramesSent++
	l.counters.BytesSent += uint64(len(payload))
	return true
}

// CanPeek reports whether the methods below apply to the lane.
func (l *Lane) CanPeek() bool { return l.inline != nil }

// PeekMessage returns the next frame, if it is an eager tagged message with no
// meta, and otherwise a nil payload. It waits for a frame for up to spins loads.
// The payload is valid until the lane is next used, and the peer can rewrite it.
func (l *Lane) PeekMessage(spins int) (tag uint64, payload []byte) {
	return l.inline.PeekInline(wire.KindEager, spins)
}

// SkipMessage consumes the message that PeekMessage returned, of size bytes.
func (l *Lane) SkipMessage(size int) {
	l.counters.FramesReceived++
	l.counters.BytesReceived += uint64(size)
	l.keepalive.heard = true
	l.inline.SkipInline(size)
}

// FramesSent returns how many the lane has sent.
func (l *Lane) FramesSent() uint64 { return l.counters.FramesSent }

// Drained reports whether it is certain that no frame is waiting.
func (l *Lane) Drained() bool { return l.inline.Drained() }

// KeepPolling keeps the lane in its CQ's poll set, which does not see the work
// that is done through PeekMessage.
func (l *Lane) KeepPolling() { l.bell.Heat() }
