package threadlimit

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestACrowdTakesTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rounds, sleep = 50, patience / 2
		l, start := make(limiter, width), time.Now()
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
		l := make(limiter, width)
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
