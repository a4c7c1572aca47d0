package endpoint

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto/wire"
)

func TestADrainSparesASendThatIsStillInTheMailbox(t *testing.T) {
	b := newHarness(t)
	peer := b.accept()
	b.run()

	require.True(t, peer.cq.Enter())
	started := peer.SendAsync(t.Context(), 1, nil)
	peer.feed(hwio.Header{Kind: wire.KindDrain}, nil)
	peer.cq.Poll()
	peer.cq.Leave()

	_, err := b.wait(started)
	require.NoError(t, err)
	require.ErrorIs(t, peer.Send(t.Context(), 2, nil), hwio.ErrRetry)
}
