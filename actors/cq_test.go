package actors

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/completion"
)

type idleSource struct{}

func (idleSource) Poll() bool { return false }
func (idleSource) Arm() bool  { return true }

// enterWithSource returns an actor whose turn the caller has, and the bell of a source of its.
func enterWithSource(t *testing.T) (*probe, *hwio.Bell) {
	p := spawn(t, newPool(t, PoolOptions{}), nil)
	for !p.CQ().Enter() {
		yieldAll()
	}
	return p, p.Poll(idleSource{}, false)
}

func TestWhatASourceDefersLeavesTheTurnToOthers(t *testing.T) {
	p, bell := enterWithSource(t)
	entered := false
	first := completion.Defer(bell, func() {
		for start := monotonic(); !entered && monotonic()-start < patience; yieldAll() {
			if entered = p.CQ().Enter(); entered {
				p.CQ().Leave()
			}
		}
	})
	second := completion.Defer(bell, func() {})
	p.CQ().Leave()
	require.True(t, first && !second)
	require.True(t, entered)
}

// Its lanes tell their endpoint of what has left while they still have the turn.
func TestNothingIsDeferredOnAPrivateCQ(t *testing.T) {
	p, deferred := spawn(t, newPool(t, PoolOptions{Dedicated: true}), nil), false
	p.do(func() { deferred = completion.Defer(p.Poll(idleSource{}, false), func() {}) })
	require.False(t, deferred)
}

func TestWhatASourceDefersWaitsForNoFlush(t *testing.T) {
	p, bell := enterWithSource(t)
	order := make(chan string, 2)
	completion.Defer(bell, func() { order <- "deferred" })
	p.Defer(flushFunc(func() { order <- "flush" }))
	p.CQ().Leave()
	require.Equal(t, "deferred", <-order)
}
