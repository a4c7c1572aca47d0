package lane

import "github.com/tagwire/tagwire/internal/wire"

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
