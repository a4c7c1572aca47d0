package actors

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

// countedContext counts the functions that wait for its end, which never comes.
type countedContext struct {
	context.Context
	done           chan struct{}
	added, waiting int
}

func newCountedContext() *countedContext {
	return &countedContext{Context: context.Background(), done: make(chan struct{})}
}

func (c *countedContext) Done() <-chan struct{} { return c.done }

func (c *countedContext) AfterFunc(func()) (stop func() bool) {
	c.added++
	c.waiting++
	return func() bool { c.waiting--; return true }
}

func TestOnlyAContextThatIsSharedStaysWatched(t *testing.T) {
	cq := spawn(t, newPool(t, PoolOptions{}), nil).CQ()
	var watcher Watcher
	var alarm alarm
	for name, use := range map[string]func(context.Context){
		"watcher": func(ctx context.Context) {
			var p Promise[int]
			p.Bind(NewFuture[int](), cq.Group(), nil)
			p.Watch(ctx, &watcher)
			p.Resolve(0, nil)
		},
		"alarm": func(ctx context.Context) {
			if !alarm.set(ctx, cq) {
				alarm.unset()
			}
		},
	} {
		shared, own := newCountedContext(), newCountedContext()
		for range 10 {
			use(shared)
		}
		require.Equal(t, []int{2, 1}, []int{shared.added, shared.waiting}, name)
		use(own)
		require.Equal(t, []int{0, 1, 0}, []int{shared.waiting, own.added, own.waiting}, name)
	}
}
