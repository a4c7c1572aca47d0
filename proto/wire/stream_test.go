package wire

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil/property"
)

func TestEachSideKnowsItsOwnStreams(t *testing.T) {
	ours := OwnStream(5)
	theirs := StreamOf(hwio.Header{A: uint64(ours)})
	require.True(t, ours.Own())
	require.False(t, theirs.Own())
	require.Equal(t, ours, StreamOf(hwio.Header{A: uint64(theirs)}))
}

func TestStreamWindowBoundsMemoryAndNeverSticks(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var w StreamWindow
		var c StreamCredit
		w.Grow(MinWindow)
		require.NoError(t, c.Raise(w.Grant()))
		unread := 0
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				if n := min(c.Left(), rapid.IntRange(1, MaxWindow).Draw(t, "n")); n > 0 {
					require.NoError(t, w.Arrive(n, n == c.Left()))
					c.Spend(n)
					unread += n
				}
			},
			"read": func(t *rapid.T) {
				n := min(unread, rapid.IntRange(1, MaxWindow).Draw(t, "n"))
				w.Read(n)
				if unread -= n; w.Due() {
					w.Grow(w.Shortfall())
					require.NoError(t, c.Raise(w.Grant()))
				}
			},
			"": func(t *rapid.T) {
				require.LessOrEqual(t, unread+c.Left(), w.Size())
				require.LessOrEqual(t, w.Size(), MaxWindow)
				require.Positive(t, unread+c.Left(), "the writer and the reader both wait")
				require.ErrorIs(t, w.Arrive(c.Left()+1, false), hwio.ErrProtocol)
			},
		})
	})
}

func TestAGrantCannotWaitOnceTheWriterHasRunOut(t *testing.T) {
	var w StreamWindow
	w.Grow(MinWindow)
	w.Grant()
	require.NoError(t, w.Arrive(MinWindow-1, false))
	w.Read(MinWindow - 1)
	require.True(t, w.GrantCanWait())
	require.NoError(t, w.Arrive(1, true))
	w.Read(1)
	require.False(t, w.GrantCanWait())
}

func TestStreamWindowGrowsOnlyForAReaderThatKeepsUp(t *testing.T) {
	var w StreamWindow
	w.Grow(MinWindow)
	w.Grant()
	require.NoError(t, w.Arrive(MinWindow-1, false))
	w.Read(MinWindow / 2)
	require.NoError(t, w.Arrive(1, true))
	require.Zero(t, w.Shortfall())
	w.Read(MinWindow / 2)
	require.Equal(t, MinWindow, w.Shortfall())
	w.Grow(MinWindow)
	require.Zero(t, w.Shortfall())
}
