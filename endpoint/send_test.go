package endpoint

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/connect"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// startless is a connection that panics as its lane starts.
type startless struct {
	ringConn
	asked bool
}

func (c *startless) Caps() hwio.Caps {
	if c.asked {
		panic("injected")
	}
	c.asked = true
	return c.ringConn.Caps()
}

func TestSendsFailIfTheFirstLaneNeverStarted(t *testing.T) {
	b := newHarness(t)
	var e *Endpoint
	var err error
	b.shared.ref.Tell(func() { e, err = b.shared.Spawn(&connect.Session{Conns: []hwio.Conn{new(startless)}}) })
	require.NoError(t, err)
	b.run()
	require.Nil(t, e.routes.Lanes[0])

	require.ErrorContains(t, e.Send(t.Context(), 1, nil), "injected")
	_, err = e.SendAsync(t.Context(), 1, nil).Wait()
	require.ErrorContains(t, err, "injected")
	_, err = e.CallAsync(t.Context(), 1, nil, nil).Wait()
	require.ErrorContains(t, err, "injected")
}

// Otherwise the next frame would be taken for the rest of it.
func TestAFrameIsAbandonedIfItsRegionClosesWhileItIsPartlyWritten(t *testing.T) {
	b := newHarness(t)
	peer := b.accept()
	region, err := peer.memory.Alloc(8, hwio.Local)
	require.NoError(t, err)
	data, closed := region.Bytes(), make(chan error, 1)
	peer.stalls = func() {
		go func() { closed <- region.Close() }()
		wait.Until(t, wait.Patience, "holds are refused", func() bool {
			hold := peer.memory.Hold(data)
			defer hold.Release()
			return hold.Closed()
		})
	}

	_, err = b.wait(peer.SendAsync(t.Context(), 1, data))
	require.ErrorIs(t, err, hwio.ErrClosed)
	require.False(t, peer.midFrame)
	require.NoError(t, <-closed)
}

func TestASendThatAnotherPostsWakesThePeerBeforeItSucceeds(t *testing.T) {
	peer := newHarness(t).accept()
	require.True(t, peer.cq.Enter())
	sent := peer.SendAsync(t.Context(), 1, nil)
	var resolvedAtWake []bool
	peer.wake = func() { resolvedAtWake = append(resolvedAtWake, actors.Resolved(sent)) }
	peer.cq.Leave()
	require.True(t, actors.Resolved(sent))
	require.Equal(t, []bool{false}, resolvedAtWake)
}

func TestASenderThatPostsForItselfWakesThePeerAfterItsTurn(t *testing.T) {
	peer, free := newHarness(t).accept(), false
	peer.wake = func() {
		if free = peer.cq.Enter(); free {
			peer.cq.Leave()
		}
	}
	require.NoError(t, peer.SendGather(t.Context(), 1, []byte{1}, []byte{2}))
	require.True(t, free)
}
