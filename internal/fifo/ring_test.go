package fifo

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/internal/testutil/property"
)

func TestRingIsAQueue(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var r Ring[int]
		var model []int
		for _, v := range rapid.SliceOfN(rapid.IntRange(-2, 4), 0, 200).Draw(t, "steps") {
			switch {
			case v > 0:
				r.Push(v)
				model = append(model, v)
			case v < 0 && len(model) > 0:
				require.Equal(t, model[0], *r.Front())
				require.Equal(t, model[0], r.Pop())
				model = model[1:]
			default:
				r.Trim()
			}
			require.Equal(t, len(model), r.Len())
		}
	})
}
