package stream

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/internal/testutil/property"
)

func TestByteQueueIsABufferThatHoldsLittleMoreThanItsBytes(t *testing.T) {
	source := make([]byte, 4*maxBlock)
	_, _ = rand.NewChaCha8([32]byte{}).Read(source)
	sizes := rapid.OneOf(rapid.IntRange(0, 3), rapid.IntRange(minBlock-1, minBlock+1), rapid.IntRange(0, 2*maxBlock))
	property.Check(t, func(t *rapid.T) {
		var q byteQueue
		var model bytes.Buffer
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				data := source[rapid.IntRange(0, 2*maxBlock).Draw(t, "from"):][:sizes.Draw(t, "n")]
				q.write(data)
				model.Write(data)
			},
			"read": func(t *rapid.T) {
				got := make([]byte, sizes.Draw(t, "n"))
				require.True(t, bytes.Equal(model.Next(len(got)), got[:q.read(got)]))
			},
			"clear": func(*rapid.T) {
				q.clear()
				model.Reset()
			},
			"": func(t *rapid.T) {
				require.Equal(t, model.Len(), q.len)
				require.Equal(t, q.len == 0, q.blocks.Len() == 0)
				for link := q.blocks.Front(); link != q.blocks.Back(); link = link.Next() {
					require.Len(t, link.Item.buf, cap(link.Item.buf), "only the last block has room")
				}
			},
		})
	})
}
