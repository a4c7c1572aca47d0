package pastcache

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCopyAtEveryAlignment(t *testing.T) {
	src := make([]byte, 400)
	for i := range src {
		src[i] = byte(i%251 + 1)
	}
	for offset := range 65 {
		for size := range 300 {
			got, want := make([]byte, 400), make([]byte, 400)
			copy(want[offset:], src[3:][:size])
			Copy(got[offset:][:size], src[3:][:size])
			require.Equal(t, want, got)
		}
	}
}

func TestAPieceIsCopiedWhateverItsTransfer(t *testing.T) {
	src := bytes.Repeat([]byte("tagwire"), minPieceBytes)
	for _, total := range []int{-1, hugeBytes - 1, hugeBytes} {
		for _, size := range []int{0, minPieceBytes - 1, minPieceBytes, len(src)} {
			dst := make([]byte, size)
			CopyPiece(dst, src[:size], total)
			require.Equal(t, src[:size], dst)
		}
	}
}
