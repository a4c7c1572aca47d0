package perf

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/internal/testutil/property"
)

func TestEveryChangedByteIsNoticed(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 100).Draw(t, "size")
		seq := rapid.Uint64Max(1<<62).Draw(t, "seq")
		last := rapid.Bool().Draw(t, "last")
		p := NewPayload(size)
		Stamp(p, seq, last)
		intact := func(p []byte, seq uint64) bool {
			gotLast, err := CheckStamp(p, size, seq)
			return err == nil && gotLast == last && CheckBody(p, 0) == nil
		}
		require.True(t, intact(p, seq))
		require.False(t, intact(p, seq+1))
		require.False(t, intact(p[:size-1], seq))

		p[rapid.IntRange(0, size-1).Draw(t, "at")] ^= rapid.ByteMin(1).Draw(t, "flip")
		require.False(t, intact(p, seq))
	})
}

func TestPatternDependsOnSeedAndPosition(t *testing.T) {
	p := NewPayload(64)
	require.ErrorIs(t, CheckBody(p, 1), ErrCorrupt)
	require.ErrorIs(t, CheckBody(p[8:], 0), ErrCorrupt)
	require.ErrorIs(t, CheckBody(make([]byte, 9), 0), ErrCorrupt)
}
