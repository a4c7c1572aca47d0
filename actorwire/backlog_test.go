package actorwire

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestASenderThatWaitedIsNotKeptOutByAQuickerOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLink(&Node{ctx: t.Context()}, "peer")
		l.window.charge(window + 1)
		admitted := make(chan error, 1)
		go func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			admitted <- l.awaitRoom("idle", false, 1, false)
		}()
		confirmAndRefill := func(confirmed, refilled int) {
			synctest.Wait()
			l.mu.Lock()
			l.window.release(confirmed)
			l.window.charge(refilled)
			l.wakeWaiters()
			l.mu.Unlock()
			synctest.Wait()
		}
		defer l.beginClose() // ends the sender, if the test fails

		confirmAndRefill(1, 1)
		require.Empty(t, admitted, "the window has had no room")
		confirmAndRefill(window+1, overdraft*window)
		require.Empty(t, admitted, "it is far too full again")
		confirmAndRefill(overdraft*window, window)
		require.Len(t, admitted, 1)
		require.NoError(t, <-admitted)
	})
}
