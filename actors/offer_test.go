package actors

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAWaitForTheTurnNapsWhileEitherGuardBansYields(t *testing.T) {
	now := monotonic() + patience // past any ban that other tests have left
	leaves := func() (by string) {
		leaveCore(now, func() { by = "yield" }, func() { by = "nap" })
		return by
	}
	require.Equal(t, "yield", leaves())
	for _, guard := range []*yieldGuard{&threadYields, &turnYields} {
		before := guard.bannedUntil.Swap(int64(now + 1))
		by := leaves()
		guard.bannedUntil.Store(before)
		require.Equal(t, "nap", by)
	}
}

func TestASampleThatIsHeldUpCountsAsAWaitingGoroutine(t *testing.T) {
	runQueue.Lock()
	defer runQueue.Unlock()
	require.True(t, goroutinesWait())
}
