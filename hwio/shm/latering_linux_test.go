//go:build !tagwire_portable

package shm

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/completion"
)

// deferringPair is pair, with a on a CQ that lets it defer.
func deferringPair(t *testing.T) (a, b *end) {
	a, b = pair(t)
	a.bell.Remove()
	a.cq.AllowDefer()
	require.NoError(t, a.Attach(a.cq.Add(source{a}, false)))
	return a, b
}

// postToSleeper returns the ring that a post of a's has put off.
func postToSleeper(t *testing.T) (a, b *end, ring func()) {
	a, b = deferringPair(t)
	require.True(t, b.cq.Poll() || b.cq.Arm())
	require.True(t, a.PostInline(1, 0, 0, nil))
	require.Zero(t, b.waitingBytes(t))
	return a, b, a.cq.TakeDeferred()
}

func TestAWriterRingsOnceItHasLetGo(t *testing.T) {
	_, b, ring := postToSleeper(t)
	ring()
	require.Equal(t, 1, b.waitingBytes(t))
	b.sleep(t)
	b.next(t)
}

func TestASecondPostRingsAtOnce(t *testing.T) {
	a, b := deferringPair(t)
	require.True(t, b.Arm(hwio.Readable))
	for _, want := range []int{0, 1} {
		a.send(t, hwio.Header{}, nil)
		require.Equal(t, want, b.waitingBytes(t))
	}
	a.cq.TakeDeferred()()
	_, err := b.imports.poll()
	require.NoError(t, err)
	require.Zero(t, b.imports.doorbellsDue.Load())
}

func TestALateRingLeavesAClosedConnectionAlone(t *testing.T) {
	a, b, ring := postToSleeper(t)
	require.NoError(t, a.Close())
	ring() // its file is unmapped
	require.Nil(t, a.late.err.Load())
	b.sleep(t)
	b.next(t)
}

func TestALateRingThatFailsIsReportedAfterTheNextPoll(t *testing.T) {
	a, b, ring := postToSleeper(t)
	require.NoError(t, b.Close())
	ring()
	require.False(t, a.cq.Arm())
	a.cq.Poll()
	_, err := a.Post(make([]hwio.Frame, 1))
	require.ErrorIs(t, err, io.EOF)
}

func TestAConnectionThatOtherQueuesShareRingsAtOnce(t *testing.T) {
	a, b := deferringPair(t)
	completion.StopDeferring(a.bell)
	require.True(t, b.Arm(hwio.Readable))
	a.send(t, hwio.Header{}, nil)
	require.Equal(t, 1, b.waitingBytes(t))
	require.False(t, a.cq.HasDeferred())
}
