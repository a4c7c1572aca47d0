package endpoint

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto/wire"
)

// The peer has said goodbye by the time that it hears of the stream, so no refusal comes.
func TestAStreamThatCrossesItsPeersCloseIsRefused(t *testing.T) {
	b := newHarness(t)
	peer := b.accept()
	conn, err := peer.OpenStream(t.Context())
	require.NoError(t, err)
	peer.feed(hwio.Header{Kind: wire.KindClosing}, nil)
	peer.feed(hwio.Header{Kind: wire.KindBye}, nil)
	b.run()
	require.ErrorIs(t, peer.Err(), hwio.ErrPeerClosed)

	_, err = conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, hwio.ErrRetry)
	_, err = conn.Write(make([]byte, 1))
	require.ErrorIs(t, err, hwio.ErrRetry)
}
