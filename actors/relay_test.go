package actors

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/internal/testutil/wait"
)

func wakeMany(r *relay, n int) (waiters []*waiter) {
	for range n {
		w := &waiter{ch: make(chan struct{}, 1), parked: true}
		r.wake(w)
		waiters = append(waiters, w)
	}
	return waiters
}

func withTokens(waiters []*waiter) (n int) {
	for _, w := range waiters {
		n += len(w.ch)
	}
	return n
}

func TestWaitersWakeOneAnotherInOrder(t *testing.T) {
	var r relay
	for range 2 {
		waiters := wakeMany(&r, 5)
		for i, w := range waiters {
			require.Equal(t, i+1, withTokens(waiters))
			require.Len(t, w.ch, 1)
			require.True(t, w.relays)
			r.passedAt = 0 // however slow this machine is
			r.pass()
		}
		require.False(t, r.busy)
	}
}

func TestSlowWaitersAreWokenTogether(t *testing.T) {
	var r relay
	waiters := wakeMany(&r, 5)
	r.pass()
	r.passedAt -= relayStep + 2*relaySlack
	r.pass()
	require.Equal(t, 5, withTokens(waiters))
	for _, w := range waiters[2:] {
		require.False(t, w.relays)
	}
	require.Equal(t, 1, withTokens(wakeMany(&r, 2)), "the next batch starts afresh")
}

func TestQuickWaitersMakeUpForASlowOne(t *testing.T) {
	var r relay
	now := time.Second
	for range 10 {
		now += relaySlack
		require.False(t, r.overdue(now))
		for range 2 * relaySlack / relayStep {
			now += relayStep / 2
			require.False(t, r.overdue(now))
		}
	}
}

// A woken goroutine that never waits again must not keep the others asleep, nor leave
// the CQ without a poller.
func TestAWaiterThatBlocksElsewhereHoldsUpNobody(t *testing.T) {
	eachForm(t, func(t *testing.T, pool *Pool) {
		const waiters = 8
		d := newPorts(t, pool, 1)[0]
		promises, futures := make([]Promise[int], waiters+1), make([]Future[int], waiters+1)
		for i := range futures {
			futures[i] = NewFuture[int]()
			promises[i].Bind(futures[i], d.CQ().Group(), nil)
		}
		woken, over := make(chan struct{}), make(chan struct{})
		together(t, waiters+2, func(i int) {
			switch {
			case i < waiters:
				_, _ = futures[i].Wait()
				woken <- struct{}{}
				<-over
			case i == waiters:
				_, _ = futures[i].Wait()
				close(over)
			default:
				awaitParked(t, futures...)
				d.arrive(func() {
					for i := range waiters {
						promises[i].Resolve(i, nil)
					}
				})
				for range waiters {
					<-woken
				}
				d.arrive(func() { promises[waiters].Resolve(0, nil) })
			}
		})
		requireRest(t, pool, []*port{d})
	})
}

func awaitParked(t *testing.T, futures ...Future[int]) {
	for _, f := range futures {
		wait.Until(t, patience, "a waiter parks", func() bool { return f.c.waiters.Load() != nil })
	}
}

func TestSystemCallsUnderTheTurnDoNotMakeWaitersSlow(t *testing.T) {
	var r relay
	for now := time.Second; now < time.Second+100*syscallStep; now += syscallStep {
		r.syscalls.Add(1)
		require.False(t, r.overdue(now))
	}
}

func TestWakesWaitForAPollerThatHoldsThem(t *testing.T) {
	var r relay
	require.True(t, r.hold())
	waiters := wakeMany(&r, 2)
	require.Zero(t, withTokens(waiters))
	r.pass()
	require.Equal(t, 1, withTokens(waiters))
	require.False(t, r.hold(), "the woken one has the relay")
}
