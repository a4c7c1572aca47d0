package journal

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

// The peer may be waiting for room in its backlog, or to end, and send no more.
func TestWhatArrivesBehindAWaitingAckIsAcknowledgedBeforeSleep(t *testing.T) {
	w := newWitness(t)
	w.carrier.room = 0
	large := hwio.Frame{Payload: make([]byte, ackBytes)}
	require.NoError(t, w.feed(large))
	require.NoError(t, w.feed(large))
	w.carrier.room = 10
	for polls := 0; !w.journal.Arm(hwio.Readable); polls++ {
		require.Less(t, polls, 10)
		require.NoError(t, w.feed())
	}
	assert.Equal(t, signal(kindAck, 0, 2), w.carrier.posted[len(w.carrier.posted)-1])
}

func TestPeerThatReadsNothingIsToldOfEachCutOnce(t *testing.T) {
	w := newWitness(t)
	w.carrier.room = 0
	for n := range 100 {
		w.journal.announceCut(1 + n%2)
	}
	assert.Len(t, w.journal.out.due, 2)

	w.carrier.room = 10
	require.NoError(t, w.feed())
	w.journal.announceCut(1)
	require.NoError(t, w.feed())
	assert.Equal(t, []hwio.Frame{signal(kindCut, 1, 0), signal(kindCut, 2, 0), signal(kindCut, 1, 0)}, w.carrier.posted[2:])
}

// The connection may hold part of the frame that failed, so no other can follow.
func TestConnectionThatFailedAPostTakesNothingFromATunnel(t *testing.T) {
	w := newWitness(t)
	w.carrier.failure = io.ErrClosedPipe
	_, err := w.journal.Post(make([]hwio.Frame, 1))
	require.NoError(t, err)
	taken, _ := w.journal.share().open(1).Post(make([]hwio.Frame, 1))
	assert.Zero(t, taken)
	assert.Len(t, w.carrier.posted, 2)
}

// The peer reads no further, so a frame that was taken would be a send that succeeds and is lost.
func TestOnlyTheFrameInHandLeavesAfterLeave(t *testing.T) {
	w := newWitness(t)
	w.carrier.room = 0
	frames := make([]hwio.Frame, 3)
	taken, err := w.journal.Post(frames)
	require.NoError(t, err)
	require.Zero(t, taken)

	w.journal.Do(Leave{})
	w.carrier.room = 10
	for _, want := range []int{1, 0} {
		taken, err = w.journal.Post(frames)
		require.NoError(t, err)
		require.Equal(t, want, taken)
	}
	assert.Equal(t, []hwio.Frame{signal(kindClosed, 0, 0)}, w.carrier.posted[3:])
}
