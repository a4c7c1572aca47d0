package pastcache

import (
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
