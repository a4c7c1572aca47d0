package hwiotest

import (
	"bytes"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

func (s *suite) caps(t *testing.T) {
	a, b := s.connect(t)
	caps := a.conn.Caps()
	assert.NotEmpty(t, caps.Transport)
	assert.Equal(t, caps.Transport, b.conn.Caps().Transport)
	assert.GreaterOrEqual(t, caps.MaxPayload, hwio.MinPayload)
	assert.Equal(t, caps.MaxPayload, b.conn.Caps().MaxPayload)
	assert.Positive(t, caps.Latency)
	assert.Positive(t, caps.Bandwidth)
	assert.GreaterOrEqual(t, caps.Overhead, time.Duration(0))
	requireUsable(a, b)
	assert.Equal(t, caps, a.conn.Caps(), "Caps changed")
}

// idle checks that a connection with no traffic lets its CQ sleep.
func (s *suite) idle(t *testing.T) {
	a, b := s.connect(t)
	taken, err := a.conn.Post(nil)
	require.NoError(t, err)
	assert.Zero(t, taken)
	for range 2 {
		a.quieten(b)
		b.quieten(a)
		assert.Empty(t, b.received)
		requireUsable(a, b)
	}
}

func (s *suite) headers(t *testing.T) {
	a, b := s.connect(t)
	frames := []hwio.Frame{{}, {Header: hwio.Header{
		Kind: math.MaxUint8, Flags: math.MaxUint8, Code: math.MaxUint16, Aux: math.MaxUint32, A: math.MaxUint64, B: math.MaxUint64,
	}}}
	for bit := range 64 {
		v := uint64(1) << bit
		for _, h := range []hwio.Header{{Kind: uint8(v)}, {Flags: uint8(v)}, {Code: uint16(v)}, {Aux: uint32(v)}, {A: v}, {B: v}} {
			frames = append(frames, hwio.Frame{Header: h, Payload: pattern(bit, bit%2)})
		}
	}
	a.send(frames...)
	b.expect(frames, a)
}

// sizes sends each small size, and those around each power of two, alone. It
// then spoils the payload, which a transport may not keep.
func (s *suite) sizes(t *testing.T) {
	a, b := s.connect(t)
	for n, size := range sizesUpTo(a.conn.Caps().MaxPayload, s.count(300)) {
		f := frame(n, size)
		a.send(f)
		await(t, "Post", func() bool { return len(a.outbox) == 0 }, a, b)
		clear(f.Payload)
		b.expect([]hwio.Frame{frame(n, size)}, a)
		a, b = b, a
	}
}

func sizesUpTo(maxPayload, dense int) (sizes []int) {
	for size := range dense {
		sizes = append(sizes, size)
	}
	for power := 4; power < maxPayload; power *= 2 {
		sizes = append(sizes, power-1, power, power+1)
	}
	return append(sizes, maxPayload-1, maxPayload, maxPayload)
}

// batches sends long mixed batches both ways at once.
func (s *suite) batches(t *testing.T) {
	a, b := s.connect(t)
	maxPayload := a.conn.Caps().MaxPayload
	there, back := mixed(1, s.count(3000), maxPayload), mixed(2, s.count(3000), maxPayload)
	b.reserving = true
	a.send(there...)
	b.send(back...)
	b.expect(there, a)
	a.expect(back, b)
}

// takenHasLeft checks that a taken frame needs nothing more from its sender.
func (s *suite) takenHasLeft(t *testing.T) {
	a, b := s.connect(t)
	taken := a.fill(0, 5003)
	a.outbox = nil
	a.conn.Abandon()
	b.expect(taken)
}

func (s *suite) backPressure(t *testing.T) {
	a, b := s.connect(t)
	for _, size := range []int{200, 9001, a.conn.Caps().MaxPayload} {
		taken := a.fill(0, size)
		// The frame comes back in other memory, and the old is spoilt.
		old := a.outbox[0].Payload
		a.outbox[0].Payload = bytes.Clone(old)
		clear(old)
		rest := []hwio.Frame{a.outbox[0], frame(len(taken)+1, 8)}
		a.send(rest[1])
		b.expect(slices.Concat(taken, rest), a)
	}
}

func (s *suite) abandon(t *testing.T) {
	a, b := s.connect(t)
	maxPayload := a.conn.Caps().MaxPayload
	for round, size := range []int{333, 20_011, maxPayload - 7, maxPayload, maxPayload - 1} {
		b.reserving = round%2 == 0
		taken := a.fill(0, size)
		clear(a.outbox[0].Payload)
		a.outbox = nil
		a.conn.Abandon()
		if round%3 == 0 { // the next Post comes much later
			b.expect(taken, a)
			a.quieten(b)
			taken = nil
		}
		next := []hwio.Frame{frame(1<<20, size), frame(1<<21, 3)}
		a.send(next...)
		b.expect(slices.Concat(taken, next), a)
	}
}

// abandonNothing checks that Abandon is harmless when every frame was taken.
func (s *suite) abandonNothing(t *testing.T) {
	a, b := s.connect(t)
	a.conn.Abandon()
	frames := mixed(3, 10, 100)
	for _, f := range frames {
		a.send(f)
		await(t, "Post", func() bool { return len(a.outbox) == 0 }, a, b)
		a.conn.Abandon()
	}
	b.expect(frames, a)
}

// stopAfterEach ends each Poll at its first frame, and tries to sleep at once:
// Arm must know of frames that the transport has read but not delivered.
func (s *suite) stopAfterEach(t *testing.T) {
	a, b := s.connect(t)
	b.onDeliver = func(hwio.Frame) bool { return false }
	frames := mixed(4, s.count(300), a.conn.Caps().MaxPayload)
	a.send(frames...)
	await(t, "frames", func() bool {
		b.cq.Arm()
		return len(b.received) >= len(frames)
	}, a, b)
	b.expect(frames)
}

func (s *suite) postFromDeliver(t *testing.T) {
	a, b := s.connect(t)
	b.onDeliver = func(f hwio.Frame) bool {
		b.send(f)
		return true
	}
	frames := mixed(5, s.count(1000), a.conn.Caps().MaxPayload)
	a.send(frames...)
	a.expect(frames, b)
}

func (s *suite) trimmer(t *testing.T) {
	a, b := s.connect(t)
	trimmers := []hwio.Trimmer{capability[hwio.Trimmer](t, a.conn), capability[hwio.Trimmer](t, b.conn)}
	for round := range uint64(4) {
		frames := mixed(round, s.count(300), a.conn.Caps().MaxPayload)
		a.send(frames...)
		b.expect(frames, a)
		for range 3 {
			heartbeat := frame(0, 0)
			a.send(heartbeat)
			for _, trimmer := range trimmers {
				trimmer.Trim()
			}
			b.expect([]hwio.Frame{heartbeat}, a)
		}
	}
}
