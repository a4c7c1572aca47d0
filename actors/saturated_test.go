package actors

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func always() bool { return true }

// queueFor has a driver queue in rounds of these lengths, over and over, and returns for how long.
func queueFor(q *queueing, drivers int, rounds ...time.Duration) time.Duration {
	const start = time.Hour
	now := start
	q.restart()
	for i := 0; q.pays(always); i++ {
		before := now
		now += rounds[i%len(rounds)]
		q.record(before, now, drivers)
	}
	return now - start
}

func TestADriverQueuesOnlyBehindRealWork(t *testing.T) {
	const us = time.Microsecond
	for name, c := range map[string]struct {
		drivers int
		rounds  []time.Duration
		want    time.Duration
	}{
		"the program computes":     {1, []time.Duration{50 * us}, maxQueueing},
		"with a few short rounds":  {1, []time.Duration{us, us, us, 50 * us}, maxQueueing},
		"nothing else runs":        {1, []time.Duration{us}, maxShortRounds},
		"only other drivers do":    {20, []time.Duration{40 * us}, maxShortRounds},
		"most of its time is spun": {1, []time.Duration{9 * us, 9 * us, 9 * us, 16 * us}, 170 * us},
	} {
		t.Run(name, func(t *testing.T) {
			require.InDelta(t, c.want, queueFor(new(queueing), c.drivers, c.rounds...), float64(50*us))
		})
	}
}

func TestADriverSleepsAtOnceIfNoGoroutineWaits(t *testing.T) {
	require.False(t, new(queueing).pays(func() bool { return false }))
}

func TestQueueingInVainBacksOffUntilItPaysAgain(t *testing.T) {
	var q queueing
	attempts := 0
	for range 10 * maxQueuePause {
		if queueFor(&q, 1, time.Microsecond) > 0 {
			attempts++
		}
	}
	require.InDelta(t, 15, attempts, 2)

	sleeps := 0
	for sleeps <= maxQueuePause && queueFor(&q, 1, maxSpin) == 0 {
		sleeps++
	}
	require.GreaterOrEqual(t, queueFor(&q, 1, maxSpin), maxQueueing)
}

func TestOnlyAnUnpinnedDriverStaysAwakeForABusyProgram(t *testing.T) {
	p := spawn(t, newPool(t, PoolOptions{}), nil)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer keepRunnable()()
	p.do(func() {
		stays, queues := p.CQ().staysAwake(new(driver))
		require.True(t, stays && queues)
		stays, _ = p.CQ().staysAwake(&driver{pacer: pacer{pinned: true}})
		require.False(t, stays)
	})
}

// keepRunnable has a goroutine want a processor, until stop.
func keepRunnable() (stop func()) {
	var stopping atomic.Bool
	var program sync.WaitGroup
	program.Go(func() {
		for !stopping.Load() {
			runtime.Gosched()
		}
	})
	return func() {
		stopping.Store(true)
		program.Wait()
	}
}
