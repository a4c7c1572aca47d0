package actors

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

type idleSource struct{}

func (idleSource) Poll() bool { return false }
func (idleSource) Arm() bool  { return true }

func TestWhatASourceDefersLeavesTheTurnToOthers(t *testing.T) {
	p := spawn(t, newPool(t, PoolOptions{}), nil)
	var bell *hwio.Bell
	p.do(func() { bell = p.Poll(idleSource{}, false) })
	cq := p.CQ()
	for !cq.Enter() {
		yieldAll()
	}
	ran := false
	require.True(t, bell.Defer(func() { p.do(func() { ran = true }) }))
	require.False(t, bell.Defer(func() {}))
	cq.Leave()
	require.True(t, ran)
}
