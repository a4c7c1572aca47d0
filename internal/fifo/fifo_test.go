package fifo_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/internal/testutil/property"
)

func TestTwoQueuesBehaveLikeSlices(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var links [6]fifo.Link[int]
		var queues [2]fifo.Queue[int]
		var models [2][]int
		for range rapid.IntRange(0, 60).Draw(t, "steps") {
			which, item := rapid.IntRange(0, 1).Draw(t, "queue"), rapid.IntRange(0, len(links)-1).Draw(t, "item")
			q, model, link := &queues[which], &models[which], &links[item]
			has := slices.Contains(*model, item)
			require.Equal(t, has, q.Has(link))
			switch {
			case !has && !slices.Contains(models[1-which], item):
				link.Item = item
				q.Push(link)
				*model = append(*model, item)
			case len(*model) > 0 && rapid.Bool().Draw(t, "pop"):
				require.Equal(t, (*model)[0], q.Pop())
				*model = (*model)[1:]
			default:
				require.Equal(t, has, q.Remove(link))
				*model = slices.DeleteFunc(*model, func(i int) bool { return i == item })
			}
			var items []int
			for l := q.Front(); l != nil; l = l.Next() {
				items = append(items, l.Item)
			}
			require.True(t, slices.Equal(*model, items), "got %v, want %v", items, *model)
			require.Equal(t, len(*model), q.Len())
		}
	})
}
