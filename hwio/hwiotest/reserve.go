package hwiotest

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tagwire/tagwire/hwio"
)

func (s *suite) connectReserving(t *testing.T) (a, b *end) {
	t.Helper()
	if !s.reserves {
		t.Skip("Run was not given ReadsIntoPlace")
	}
	a, b = s.connect(t)
	b.reserving = true
	return a, b
}

func (s *suite) reserve(t *testing.T) {
	a, b := s.connectReserving(t)
	var frames []hwio.Frame
	for _, size := range sizesUpTo(a.conn.Caps().MaxPayload, 2) {
		frames = append(frames, frame(len(frames), size), frame(len(frames)+1, 5))
	}
	a.send(frames...)
	b.expect(frames, a)
	assert.Positive(t, b.placed, "no payload was read into place")
}

// reserveDeclinedMidway stalls a sender inside a frame, so that the receiver has
// to reserve a second time.
func (s *suite) reserveDeclinedMidway(t *testing.T) {
	a, b := s.connectReserving(t)
	for attempt := range 8 {
		size := a.conn.Caps().MaxPayload - 1009*attempt
		b.expect(a.fill(0, size))
		b.settle()
		stalled := a.outbox[0]
		if b.partial.Payload == nil {
			b.expect([]hwio.Frame{stalled}, a)
			continue
		}
		place := b.partial.Payload
		clear(place)
		b.reserving = false
		next := []hwio.Frame{frame(1<<20, size), frame(1<<21, 1)}
		a.send(next...)
		b.expect(next, a)
		requireBytes(t, make([]byte, size), place, "memory that was released")
		return
	}
	t.Skip("the transport never stopped inside a frame")
}
