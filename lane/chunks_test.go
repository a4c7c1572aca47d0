package lane

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/link"
	"github.com/tagwire/tagwire/internal/mem"
)

func TestAGatheredSourceReadsAsItsPiecesJoined(t *testing.T) {
	data := noise(8 * 2 * packBelow)
	rapid.Check(t, func(t *rapid.T) {
		var source link.Source
		size := 0
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, 2*packBelow), 0, 8).Draw(t, "pieces") {
			source.Gather(mem.Hold{Memory: hwio.Memory{Bytes: bytes.Clone(data[size:][:n]), Kind: hwio.Host}})
			size += n
		}
		require.Equal(t, size, source.Len())
		from := rapid.IntRange(0, size).Draw(t, "from")
		want := data[from:rapid.IntRange(from, size).Draw(t, "to")]

		got := make([]byte, len(want))
		require.NoError(t, source.CopyOut(got, from))
		require.True(t, bytes.Equal(want, got))

		got = nil
		for g := (leg{transfer: &transfer{Transfer: link.Transfer{Source: &source}}, at: from, left: len(want)}); g.left > 0; {
			chunk := g.chunk(hwio.MinPayload)
			require.NotEmpty(t, chunk)
			got, g.at, g.left = append(got, chunk...), g.at+len(chunk), g.left-len(chunk)
		}
		require.True(t, bytes.Equal(want, got))
	})
}
