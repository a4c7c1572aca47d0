package lane

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil/property"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

func TestAGatheredSourceReadsAsItsPiecesJoined(t *testing.T) {
	data := noise(8 * 2 * packBelow)
	property.Check(t, func(t *rapid.T) {
		var source Source
		var pieces [][]byte
		size := 0
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, 2*packBelow), 0, 8).Draw(t, "pieces") {
			pieces = append(pieces, bytes.Clone(data[size:][:n]))
			size += n
		}
		source.Gather(memh.NewTable(nil), pieces)
		defer source.Release()
		require.Equal(t, size, source.Len())
		from := rapid.IntRange(0, size).Draw(t, "from")
		want := data[from:rapid.IntRange(from, size).Draw(t, "to")]

		got := make([]byte, len(want))
		require.NoError(t, source.CopyOut(got, from))
		require.True(t, bytes.Equal(want, got))

		got = nil
		for g := (stripe{transfer: &transfer{Transfer: Transfer{Source: &source}}, at: from, left: len(want)}); g.left > 0; {
			chunk := g.chunk(hwio.MinPayload)
			require.NotEmpty(t, chunk)
			got, g.at, g.left = append(got, chunk...), g.at+len(chunk), g.left-len(chunk)
		}
		require.True(t, bytes.Equal(want, got))
	})
}

func TestTransfersShareAPostUpToOneChunk(t *testing.T) {
	const transfers, size = 20, 30 << 10
	r, data := newRig(t, 1), noise(size)
	r.do(func() {
		for id := range uint64(transfers) {
			StartPut(Transfer{
				ID: PartID{Transfer: id}, Scheme: proto.Put, Fenced: true, Lanes: r.lanes, Owner: r,
				Source: &Source{BufferRef: r.shared.Memory.Hold(data)}, Shares: []proto.Share{{Len: size}},
			})
		}
	})
	require.Equal(t, make([]error, transfers), r.results)
	require.Zero(t, r.lanes[0].out.chunked)

	conn, arrived := r.conns[0], make([][]byte, transfers)
	require.Len(t, conn.batches, transfers*size/maxChunk+1)
	frames := conn.output
	for _, n := range conn.batches {
		posted := 0
		for _, f := range frames[:n] {
			posted += len(f.Payload)
			arrived[f.Header.A] = append(arrived[f.Header.A], f.Payload...)
			if f.Header.Kind == wire.KindATP {
				require.True(t, bytes.Equal(data, arrived[f.Header.A]), "transfer %d at its ATP", f.Header.A)
			}
		}
		require.LessOrEqual(t, posted, maxChunk)
		frames = frames[n:]
	}
}
