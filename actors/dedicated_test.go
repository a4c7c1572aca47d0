package actors

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestACallerThatSpinsDoesNotKeepADedicatedActorFromRunning(t *testing.T) {
	p := spawn(t, newPool(t, PoolOptions{Dedicated: true}), nil)
	g := p.CQ().Group()
	g.spinning.Store(true)
	defer g.spinning.Store(false)
	ran := make(chan struct{})
	p.Tell(func() { close(ran) })
	within(t, ran)
}

func TestOnlyADedicatedPinnedPollerYields(t *testing.T) {
	for _, dedicated := range []bool{false, true} {
		pool := newPool(t, PoolOptions{Dedicated: dedicated})
		cq := spawn(t, pool, nil).CQ()
		for _, p := range []*pacer{&cq.pollers.progress.pacer, &cq.Group().pacer, &pool.Group().pacer} {
			require.Equal(t, dedicated && host.parallel, p.dedicated)
		}
	}
	require.False(t, spinInVain(&pacer{pinned: true}))
	require.True(t, (&pacer{pinned: true, dedicated: true}).mayYield())
}

func TestABanOnYieldsDoesNotPauseThemToo(t *testing.T) {
	defer threadYields.bannedUntil.Store(threadYields.bannedUntil.Swap(int64(monotonic() + patience)))
	p := &pacer{pinned: true, dedicated: true}
	require.False(t, spinInVain(p))
	require.True(t, p.mayYield())

	threadYields.bannedUntil.Store(0)
	p.startYielding()
	require.True(t, p.yielded)
}

// The runtime would end the process, were a stack to move or a collection to wait for it.
func TestThreadsThatYieldTheirProcessorsComeBack(t *testing.T) {
	together(t, 4*runtime.GOMAXPROCS(0), func(i int) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		for n := range 200 {
			if yieldThreadAndProcessor(); n%50 == i {
				runtime.GC()
			}
		}
	})
}
