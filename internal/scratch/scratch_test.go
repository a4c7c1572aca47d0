package scratch

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestJoinKeepsPiecesOfEveryLength(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for last := range 40 {
		var pieces [][]byte
		for n := range last + 1 {
			pieces = append(pieces, make([]byte, n))
			_, _ = random.Read(pieces[n]) // it never fails
		}
		want := bytes.Join(pieces, nil)
		b := Join(pieces, len(want))
		require.Equal(t, string(want), string(b.Bytes))
		b.Free()
	}
}
