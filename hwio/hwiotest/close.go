package hwiotest

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

// expectEnd polls e until it fails, and checks that exactly want came first.
func (e *end) expectEnd(want []hwio.Frame) {
	e.t.Helper()
	await(e.t, "Poll to fail", func() bool { return e.pollErr != nil }, e)
	requireFrames(e.t, want, e.received, e.pollErr)
	assert.ErrorIs(e.t, e.pollErr, io.EOF)
}

func (s *suite) closeUnattached(t *testing.T) {
	a, b := s.pair(t)
	peer := attach(t, b)
	require.NoError(t, a.Close())
	peer.expectEnd(nil)
}

// closeKeepsTakenFrames closes a full connection, perhaps inside a frame.
func (s *suite) closeKeepsTakenFrames(t *testing.T) {
	for _, c := range []struct {
		name                  string
		inputBefore, inputNow bool
	}{
		{name: "NoInput"},
		{name: "UnreadInput", inputBefore: true},
		{name: "LateInput", inputBefore: true, inputNow: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			a, b := s.connect(t)
			b.reserving = c.inputNow
			taken := a.fill(0, hwio.MinPayload-5)
			if c.inputBefore {
				b.send(mixed(7, 10, 100)...)
			}
			a.close()
			if c.inputNow {
				b.send(mixed(8, 10, 100)...)
			}
			b.expectEnd(taken)
		})
	}
}

// postToClosedPeer checks that a Post which fails, or finds no room for ever,
// hides no frame that had arrived.
func (s *suite) postToClosedPeer(t *testing.T) {
	a, b := s.connect(t)
	frames := []hwio.Frame{frame(0, 0), frame(1, 100), frame(2, 1000)}
	a.send(frames...)
	await(t, "Post", func() bool { return len(a.outbox) == 0 }, a)
	a.close()
	for n := 0; n < 100 && len(b.outbox) == 0; n++ {
		b.send(frame(n, 1000))
	}
	b.onDeliver = func(hwio.Frame) bool { return false }
	b.expectEnd(frames)
}
