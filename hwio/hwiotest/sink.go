package hwiotest

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tagwire/tagwire/hwio"
)

// sink records what a connection hands it, and fails the test if the calls come
// in an order that [hwio.Sink] forbids.
type sink struct {
	t *testing.T

	// What a check may set.
	reserving bool                           // accept reservations
	onDeliver func(f hwio.Frame) (more bool) // runs after f is recorded

	received  []hwio.Frame
	placed    int // how many frames came by reservation
	completed map[*hwio.Op]error

	partial  hwio.Frame // the last reserved frame, until it is whole
	reserved bool       // Release is due
	stopped  bool       // Deliver has asked this Poll to return
}

func newSink(t *testing.T) *sink { return &sink{t: t, completed: make(map[*hwio.Op]error)} }

func (s *sink) Deliver(h hwio.Header, payload []byte) (more bool) {
	if s.stopped {
		s.t.Error("Deliver was called after it had asked Poll to return")
	}
	f := hwio.Frame{Header: h, Payload: bytes.Clone(payload)}
	s.received = append(s.received, f)
	s.stopped = s.onDeliver != nil && !s.onDeliver(f)
	return !s.stopped
}

func (s *sink) Reserve(h hwio.Header, size int) []byte {
	assert.False(s.t, s.reserved, "Reserve came before the last Release")
	assert.False(s.t, s.stopped, "Reserve was called after Deliver had asked Poll to return")
	if !s.reserving {
		return nil
	}
	if s.partial.Payload == nil || s.partial.Header != h || len(s.partial.Payload) != size {
		s.partial = hwio.Frame{Header: h, Payload: make([]byte, size)}
	}
	s.reserved = true
	return s.partial.Payload
}

func (s *sink) Release(h hwio.Header, size int, whole bool) {
	assert.True(s.t, s.reserved, "Release came with no reservation")
	assert.Equal(s.t, s.partial.Header, h, "header of Release")
	assert.Equal(s.t, len(s.partial.Payload), size, "size of Release")
	s.reserved = false
	if whole {
		// The copy shows up a transport that writes after Release.
		s.received = append(s.received, hwio.Frame{Header: h, Payload: bytes.Clone(s.partial.Payload)})
		s.partial = hwio.Frame{}
		s.placed++
	}
}

func (s *sink) Complete(op *hwio.Op, err error) {
	_, again := s.completed[op]
	assert.False(s.t, again, "an operation completed twice")
	s.completed[op] = err
}

func (s *sink) pollEnded() {
	if s.reserved {
		s.t.Error("Poll returned without Release")
	}
	s.reserved, s.stopped = false, false
}
