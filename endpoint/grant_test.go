package endpoint

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

func onASocket(t *testing.T) (*harness, *ring) {
	b := newHarness(t)
	b.sockets, b.syscalls = true, true
	return b, b.accept()
}

// eachGrant runs test with a peer that has sent enough for a grant of that kind, and some more
// if behind. The program has just read that much.
func eachGrant(t *testing.T, behind bool, test func(t *testing.T, b *harness, peer *ring, kind uint8)) {
	extra := 0
	if behind {
		extra = 1
	}
	t.Run("credit", func(t *testing.T) {
		b, peer := onASocket(t)
		buf := make([]byte, wire.MaxEager)
		for range 2 + extra {
			peer.feed(hwio.Header{Kind: wire.KindEager}, buf)
		}
		b.run()
		peer.posts = nil
		for range 2 {
			_, err := peer.Recv(t.Context(), proto.Any(), buf)
			require.NoError(t, err)
		}
		test(t, b, peer, wire.KindCredit)
	})
	t.Run("stream window", func(t *testing.T) {
		b, peer := onASocket(t)
		id, buf := uint64(wire.OwnStream(1)), make([]byte, wire.MinWindow/2)
		peer.feed(hwio.Header{Kind: wire.KindOpen, A: id, B: wire.MinWindow}, nil)
		peer.feed(hwio.Header{Kind: wire.KindBytes, A: id}, make([]byte, len(buf)+extra))
		b.run()
		stream, err := peer.streams.Accept()
		require.NoError(t, err)
		peer.posts = nil
		_, err = stream.Read(buf)
		require.NoError(t, err)
		test(t, b, peer, wire.KindWindow)
	})
}

func TestAGrantSharesASystemCallWithTheAnswer(t *testing.T) {
	eachGrant(t, false, func(t *testing.T, _ *harness, peer *ring, kind uint8) {
		require.NoError(t, peer.Send(t.Context(), 0, nil))
		require.Equal(t, [][]uint8{{kind, wire.KindEager}}, peer.posts)
	})
}

func TestAGrantWithNoAnswerLeavesAtTheNextPoll(t *testing.T) {
	eachGrant(t, false, func(t *testing.T, b *harness, peer *ring, kind uint8) {
		require.Empty(t, peer.posts)
		b.step()
		require.Equal(t, [][]uint8{{kind}}, peer.posts)
	})
}

// Such a reader need not poll until it has run dry, with its sender stopped.
func TestAReaderThatIsBehindGrantsAtOnce(t *testing.T) {
	eachGrant(t, true, func(t *testing.T, _ *harness, peer *ring, kind uint8) {
		require.Equal(t, [][]uint8{{kind}}, peer.posts)
	})
}
