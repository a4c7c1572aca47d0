//go:build !tagwire_portable

package shm

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

// The reader stays behind by any amount up to a whole ring, while the writer claims.
func TestAStreamClaimsNoLineThatIsUnread(t *testing.T) {
	const kind = 1
	for _, largest := range []int{0, 200, maxClaimBytes, 3 * maxClaimBytes} {
		a, b := pair(t)
		dice := rand.New(rand.NewPCG(1, uint64(largest)))
		var queue [][]byte
		var sent, read uint64
		post := func() (taken bool) {
			payload := decoy(a.tx.position, dice.IntN(largest+1))
			if dice.IntN(2) == 0 {
				taken = a.PostInline(kind, 0, sent, payload)
			} else {
				n, err := a.Post([]hwio.Frame{{Header: hwio.Header{Kind: kind, A: sent}, Payload: payload}})
				require.NoError(t, err)
				taken = n == 1
			}
			if taken {
				queue, sent = append(queue, payload), sent+1
			}
			return taken
		}
		take := func(n int) {
			for _, want := range queue[:n] {
				tag, payload := b.PeekInline(kind, 0)
				if payload == nil || tag != read || !bytes.Equal(want, payload) {
					t.Fatalf("frame %d, of up to %d bytes, is missing or wrong", read, largest)
				}
				b.SkipInline(len(payload))
				read++
			}
			queue = queue[n:]
		}
		for a.tx.position < 12*ringBytes {
			a.setRotating(a.tx.position/ringBytes/3%2 == 1)
			for post() {
				continue
			}
			if take(1 + dice.IntN(len(queue))); dice.IntN(4) == 0 {
				take(len(queue))
				_, committed := b.rx.peek()
				require.False(t, committed, "old bytes pass for a frame")
				b.Trim()
				a.Trim()
			}
		}
		require.Greater(t, a.tx.claimed, uint64(8*ringBytes))
	}
}

func TestOnlyAStreamOfSmallFramesClaims(t *testing.T) {
	a, b := pair(t)
	for range 3 * streamFrames {
		a.send(t, hwio.Header{}, nil)
		b.send(t, b.next(t).Header, nil)
		a.next(t)
	}
	require.Zero(t, a.tx.claimed, "each had a reply")
	for range 3 * streamFrames {
		a.send(t, hwio.Header{}, make([]byte, maxClaimBytes))
	}
	require.Zero(t, a.tx.claimed, "each was too large")
	a.send(t, hwio.Header{}, nil)
	require.Greater(t, a.tx.claimed, a.tx.position)
}

func TestAPlainFrameKeepsItsCodeAndIsNotPeekedWithOne(t *testing.T) {
	a, b := pair(t)
	require.False(t, a.PostInline(1, 0, 0, make([]byte, maxPayloadBytes+1)))
	payload := pattern(maxPayloadBytes, 1)
	require.True(t, a.PostInline(1, 2, 3, payload))
	_, peeked := b.PeekInline(1, 0)
	require.Nil(t, peeked)
	require.Equal(t, hwio.Frame{Header: hwio.Header{Kind: 1, Code: 2, A: 3}, Payload: payload}, b.next(t))
}

func TestPeekDeclinesACommitWordThatLies(t *testing.T) {
	a, b := pair(t)
	require.True(t, a.PostInline(1, 0, 0, nil))
	a.tx.ring.head(0).commit = commitWord(0, sizeMask)
	_, peeked := b.PeekInline(1, 0)
	require.Nil(t, peeked)
	require.ErrorIs(t, b.failure(), hwio.ErrProtocol)
}
