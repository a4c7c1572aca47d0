package threadlimit

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestACrowdSharesThePlaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rounds, sleep = 50, patience / 2
		l, start := New(), time.Now()
		var crowd sync.WaitGroup
		for range rounds * width {
			crowd.Go(func() { l.do(func() { time.Sleep(sleep) }) })
		}
		crowd.Wait()
		require.Equal(t, rounds*sleep, time.Since(start))
		require.Empty(t, l)
	})
}

func TestStuckCallsLoseTheirPlacesOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New()
		var started atomic.Int32
		stuck, next := make(chan struct{}), make(chan struct{})
		for _, until := range []chan struct{}{stuck, next} {
			for range width {
				go l.do(func() { started.Add(1); <-until })
			}
			synctest.Wait()
		}
		require.EqualValues(t, width, started.Load())

		time.Sleep(patience)
		synctest.Wait()
		require.EqualValues(t, 2*width, started.Load())

		close(stuck)
		synctest.Wait()
		require.Len(t, l, width, "the late calls freed the places of others")
		close(next)
	})
}

func TestAWaitForAPlaceEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, stuck := New(), make(chan struct{})
		defer close(stuck)
		for range width {
			go func() { _ = l.Run(t.Context(), func() error { <-stuck; return nil }) }()
		}
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		require.ErrorIs(t, l.Run(ctx, func() error { return nil }), context.DeadlineExceeded)
	})
}
