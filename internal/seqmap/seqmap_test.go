package seqmap

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/internal/testutil/property"
)

func TestItAgreesWithAMap(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var m Map[int]
		var last uint64
		model := map[uint64]int{}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				last += rapid.SampledFrom([]uint64{1, 1, 3, 16, 1 << 40}).Draw(t, "step")
				model[last] = len(model) + 1
				m.Add(last, model[last])
			},
			"remove": func(t *rapid.T) {
				if len(model) == 0 {
					t.Skip()
				}
				key := rapid.SampledFrom(slices.Sorted(maps.Keys(model))).Draw(t, "key")
				delete(model, key)
				m.Remove(key)
				require.Zero(t, m.Get(key))
			},
			"": func(t *rapid.T) {
				require.Equal(t, len(model), m.Len())
				require.Equal(t, slices.Sorted(maps.Keys(model)), m.Keys())
				for key, value := range model {
					require.Equal(t, value, m.Get(key))
				}
				require.Zero(t, m.Get(0))
				require.Zero(t, m.Get(last+minSlots))
			},
		})
	})
}

func TestOneOldKeyDoesNotMakeItGrow(t *testing.T) {
	var m Map[bool]
	m.Add(1, true)
	for key := uint64(2); key < 1000; key++ {
		m.Add(key, true)
		m.Remove(key)
	}
	require.True(t, m.Get(1))
	require.Len(t, m.slots, minSlots)
}
