package actors

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// device is a source whose completions are functions, which any goroutine adds.
type device struct {
	bell        *hwio.Bell
	completions chan func()
	polls       atomic.Int64
}

func newDevice(p *probe) *device {
	d := &device{completions: make(chan func(), 1)}
	p.do(func() { d.bell = p.Poll(d, false) })
	return d
}

func (d *device) complete(f func()) {
	d.completions <- f
	d.bell.Ring()
}

func (d *device) Arm() bool { return len(d.completions) == 0 }

func (d *device) Poll() bool {
	d.polls.Add(1)
	select {
	case f := <-d.completions:
		f()
		return true
	default:
		return false
	}
}

// Each round leaves the CQ in another state: callers polling, the channel poller on, or asleep.
func TestEveryKindOfWaiterIsWokenFromEveryState(t *testing.T) {
	delays := []time.Duration{0, 0, maxSpin, 0, 2 * minNap}
	eachForm(t, func(t *testing.T, pool *Pool) {
		waits := []func(Future[int]){
			func(f Future[int]) { _, _ = f.Wait() },
			func(f Future[int]) { <-f.Done() },
			func(f Future[int]) { WaitAny(f) },
			func(f Future[int]) { // nobody polls
				wait.Until(t, patience, "it resolves", func() bool { return Resolved(f) })
			},
		}
		p := spawn(t, pool, nil)
		d := newDevice(p)
		for round := range 2 * len(waits) * len(delays) {
			f, promise := NewFuture[int](), new(Promise[int])
			promise.Bind(f, p.CQ().Group(), nil)
			rung := make(chan struct{})
			time.AfterFunc(delays[round%len(delays)], func() {
				d.complete(func() { promise.Resolve(round, nil) })
				close(rung)
			})
			waits[round%len(waits)](f)
			got, _ := f.Wait()
			require.Equal(t, round, got)
			<-rung
		}
	})
}

func TestAnIdleCQStopsPollingThoughSomebodyWaits(t *testing.T) {
	eachForm(t, func(t *testing.T, pool *Pool) {
		p := spawn(t, pool, nil)
		d := newDevice(p)
		p.CQ().Group().Subscribe()
		defer p.CQ().Group().Unsubscribe()
		require.Eventually(t, func() bool {
			before := d.polls.Load()
			time.Sleep(10 * minNap)
			return before > 0 && d.polls.Load() == before
		}, time.Minute, minNap)
	})
}

func TestABusyPolledCQNeverStops(t *testing.T) {
	for name, opts := range map[string]PoolOptions{"shared": {BusyPoll: true}, "dedicated": {BusyPoll: true, Dedicated: true}} {
		t.Run(name, func(t *testing.T) {
			d := newDevice(spawn(t, newPool(t, opts), nil))
			for range 3 {
				time.Sleep(2 * maxNap)
				before := d.polls.Load()
				require.Eventually(t, func() bool { return d.polls.Load() > before }, patience, minNap)
			}
		})
	}
}

// A waiter that has spun need not subscribe: WaitAny may find its channels made already.
func TestTheChannelPollerIsBackAfterEverySpin(t *testing.T) {
	pool := newPool(t, PoolOptions{})
	cq := newPorts(t, pool, 1)[0].CQ()
	g, d := cq.Group(), &cq.pollers
	d.demand.Add(1) // as by a goroutine that parked during the spin
	defer g.Unsubscribe()
	d.streak.Store(streakLimit)
	require.NotEqual(t, spinWon, g.spin(new(signal)))
	require.True(t, d.channelPoller.on.Load())
}

func TestOnlyADenseRunOfTakesSendsTheChannelPollerAway(t *testing.T) {
	cq := newPool(t, PoolOptions{Clock: realClock{}}).CQs()[0]
	cq.Group().Subscribe()
	wantedAfterRun := func(took time.Duration) bool {
		cq.takes.since = monotonic() - took
		for range streakLimit {
			cq.Took()
		}
		return cq.wantsChannelPoller()
	}
	require.True(t, wantedAfterRun(denseRun))
	require.False(t, wantedAfterRun(-patience))
	require.False(t, wantedAfterRun(2*sparseRun), "it may only have been interrupted")
	cq.Group().Poll()
	require.False(t, wantedAfterRun(2*sparseRun), "it has polled")
	require.True(t, wantedAfterRun(2*sparseRun), "the receiver has slowed down")
	require.True(t, cq.pollers.channelPoller.on.Load())
}
