package lane

import "github.com/tagwire/tagwire/internal/wire"

// plainConn is a connection with short cuts for one plain frame, whose header has
// only Kind and A. They let a small message go between a caller's buffer and a
// ring in one call. Shared memory has them.
type plainConn interface {
	PostPlain(kind uint8, a uint64, payload []byte) bool
	PeekPlain(kind uint8, spins int) (a uint64, payload []byte)
	SkipPlain(size int)
}

func (l *lane) CanPeek() bool { return l.plain != nil }

func (l *lane) PeekMessage(spins int) (tag uint64, payload []byte) {
	return l.plain.PeekPlain(wire.KindEager, spins)
}

func (l *lane) SkipMessage(size int) {
	l.counters.FramesReceived++
	l.counters.BytesReceived += uint64(size)
	l.pulse.heard = true
	l.plain.SkipPlain(size)
}

func (l *lane) KeepPolling() { l.bell.Heat() }
