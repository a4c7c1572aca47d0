package backoff

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// skippedAfterFailure returns how many chances the next failure costs.
func skippedAfterFailure(s *Skipper) (n int) {
	for s.Failed(10); s.Skip(); {
		n++
	}
	return n
}

func TestFailuresCostEverMoreChancesUpToTheLimit(t *testing.T) {
	var s Skipper
	require.False(t, s.Skip())
	for _, want := range []int{1, 3, 7, 10, 10} {
		require.Equal(t, want, skippedAfterFailure(&s))
	}
}

func TestOnlyARunOfSuccessesForgivesAFailure(t *testing.T) {
	var s Skipper
	for _, want := range []int{1, 3, 7} {
		s.Succeeded(2)
		require.Equal(t, want, skippedAfterFailure(&s))
	}
	for range 4 {
		s.Succeeded(2)
	}
	require.Equal(t, 3, skippedAfterFailure(&s))
}
