package stream

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// lockedDeadline is a deadline as a stream uses it.
type lockedDeadline struct {
	mu sync.Mutex
	deadline
}

func (d *lockedDeadline) locked(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
}

func (d *lockedDeadline) setIn(wait time.Duration) {
	d.locked(func() { d.set(time.Now().Add(wait), &d.mu) })
}

func (d *lockedDeadline) await() (ctx context.Context) {
	d.locked(func() { ctx = d.context() })
	return ctx
}

// expiredAfter lets time pass.
func (d *lockedDeadline) expiredAfter(wait time.Duration) (expired bool) {
	time.Sleep(wait)
	synctest.Wait()
	d.locked(func() { expired = d.expired })
	return expired
}

func TestDeadlineMovesWhileAnOperationWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d lockedDeadline
		ctx := d.await()
		d.setIn(time.Second)
		d.setIn(time.Minute)
		require.False(t, d.expiredAfter(time.Minute-1))
		require.NoError(t, ctx.Err())
		require.True(t, d.expiredAfter(1))
		require.Error(t, ctx.Err())

		d.setIn(time.Second)
		ctx = d.await()
		d.locked(func() { d.set(time.Time{}, &d.mu) })
		require.False(t, d.expiredAfter(time.Hour))
		require.NoError(t, ctx.Err(), "an expiry does not outlast a new deadline")

		d.setIn(-1)
		require.Error(t, ctx.Err(), "a deadline in the past needs no timer")
		require.True(t, d.expiredAfter(0))
	})
}

func TestStoppedDeadlineWakesItsOperationAndNeverExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d lockedDeadline
		d.setIn(time.Second)
		ctx := d.await()
		d.locked(d.stop)
		require.Error(t, ctx.Err())
		require.False(t, d.expiredAfter(time.Minute))
		d.setIn(-1)
		require.False(t, d.expiredAfter(0))
	})
}
