package tags

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/race"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/faulty"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// The tests in this file look at the whole process, so none runs in parallel.

// pinned counts the progress goroutines that are locked to their threads.
func pinned() int { return wait.Goroutines("locked to thread", "runProgress") }

func requirePinned(t *testing.T, want int) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Equal(t, want, pinned()) }, testutil.Patience, time.Millisecond)
}

func TestThreadsGrowWithCQsNotPeers(t *testing.T) {
	const cqs, peers = 3, 8
	s := testutil.Setup{Transport: testutil.Transports()[0]}
	w, others := s.Worker(t, tagwire.WithCQs(cqs)), s.Worker(t, tagwire.WithLanes(1))
	ctx := testutil.Context(t)
	for range peers {
		a, b := testutil.Connect(t, others, w)
		recv := w.RecvAsync(ctx, tagwire.Any(), make([]byte, large))
		require.NoError(t, a.Send(ctx, 1, body(1, large)))
		info, err := recv.Wait()
		require.NoError(t, err)
		require.Same(t, b, info.From)
	}
	requirePinned(t, cqs+1)
}

func TestBulkLanesStartOnFirstUseAndAreSharedByPeers(t *testing.T) {
	testutil.Need(t, "shm")
	w := testutil.Setup{Transport: "shm"}.Worker(t, tagwire.WithLanes(3))
	a, b := testutil.Connect(t, w, w)
	requirePinned(t, 1)
	exchange(t, a, b)
	a, b = testutil.Connect(t, w, w)
	exchange(t, a, b)
	requirePinned(t, 3)
}

func TestInTheStrictFormEachActorHasItsOwnPinnedGoroutine(t *testing.T) {
	testutil.Need(t, "tcp")
	const lanes = 3
	type lane struct {
		dialler bool
		index   int
	}
	var mu sync.Mutex
	runners := make(map[string]map[lane]bool) // by goroutine
	wire := faulty.New(t, faulty.Options{Inner: "tcp"})
	wire.SetHook(func(e faulty.Event) error {
		stack := make([]byte, 64<<10)
		text := string(stack[:runtime.Stack(stack, false)])
		assert.Contains(t, text, "locked to thread")
		id := strings.Fields(text)[1]
		mu.Lock()
		defer mu.Unlock()
		if runners[id] == nil {
			runners[id] = make(map[lane]bool)
		}
		runners[id][lane{e.Dialler, e.Lane}] = true
		return nil
	})
	a, b := testutil.Setup{Transport: wire.Name(), Dedicated: true}.Pair(t, tagwire.WithLanes(lanes))
	exchange(t, a, b)
	requirePinned(t, 2*(2+lanes))
	wire.SetHook(nil)

	require.NoError(t, a.Close())
	requirePinned(t, 2)
	mu.Lock()
	defer mu.Unlock()
	require.Len(t, runners, 2*lanes)
	for _, ran := range runners {
		require.Len(t, ran, 1)
	}
}

// echo answers each message with itself, until the peer ends.
func echo(t testing.TB, ep *tagwire.Endpoint) {
	ctx, done := testutil.Context(t), make(chan struct{})
	go func() {
		defer close(done)
		buf := make([]byte, large)
		for {
			info, err := ep.Recv(ctx, tagwire.Any(), buf)
			if err != nil || ep.Send(ctx, info.Tag, buf[:info.Len]) != nil {
				return
			}
		}
	}()
	t.Cleanup(func() { <-done })
}

func TestOnOneProcessor(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		l := newLink(t, s)
		echo(t, l.from)
		l.receiver, l.from = l.to, l.to
		in := l.Inbox(l.ctx, tagwire.Exact(3))
		defer in.Close()
		for _, n := range []int{0, small, large} {
			l.succeed(l.send(1, n))
			l.expect(tagwire.Exact(1), 1, n)
			recv := l.RecvAsync(l.ctx, tagwire.Exact(2), make([]byte, n))
			l.send(2, n)
			<-recv.Done()
			l.send(3, n)
			checkMessage(t, <-in.C, 3, n)
		}
	})
}

func TestBlockingEagerSendAndRecvDoNotAllocate(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector allocates, and empties pools")
	}
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		l, buf := newLink(t, s), make([]byte, small)
		echo(t, l.from)
		var failure error
		allocs := testing.AllocsPerRun(200, func() {
			if err := l.to.Send(l.ctx, 1, buf); err != nil {
				failure = err
			}
			if _, err := l.to.Recv(l.ctx, tagwire.Exact(1), buf); err != nil {
				failure = err
			}
		})
		require.NoError(t, failure)
		require.Zero(t, allocs, "for a round trip")
	})
}

// A garbage collection stalls a stream of large messages for as long as hundreds take.
func TestARendezvousLeavesLittleGarbage(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector allocates, and empties pools")
	}
	buf, pieces := make([]byte, large), [][]byte{body(1, 8), body(2, large-8)}
	send := func(l *link) error { return l.to.Send(l.ctx, 1, buf) }
	recv := func(l *link) error {
		_, err := l.to.Recv(l.ctx, tagwire.Exact(1), buf)
		return err
	}
	for name, c := range map[string]struct {
		send, recv func(*link) error
		allocs     float64
	}{
		"Send":       {send, recv, 0},
		"SendSync":   {func(l *link) error { return l.to.SendSync(l.ctx, 1, buf[:small]) }, recv, 0},
		"SendGather": {func(l *link) error { return l.to.SendGather(l.ctx, 1, pieces...) }, recv, 3}, // the list of pieces
		"RecvMessage": {send, func(l *link) error {
			m, err := l.to.RecvMessage(l.ctx, tagwire.Exact(1))
			m.Release()
			return err
		}, 4}, // the buffer's place in the budget
	} {
		t.Run(name, func(t *testing.T) {
			l := newLink(t, testutil.Setup{Transport: "tcp"}, tagwire.WithLanes(1))
			echo(t, l.from)
			var failure error
			allocs := medianAllocs(func() { failure = errors.Join(failure, c.send(l), c.recv(l)) })
			require.NoError(t, failure)
			require.LessOrEqual(t, allocs, c.allocs, "for a round trip")
		})
	}
}

// medianAllocs is for a run that takes long enough for timers to allocate, which they do as
// time passes. A mean would grow with the machine's load.
func medianAllocs(run func()) float64 {
	counts := make([]float64, 101)
	for i := range counts {
		counts[i] = testing.AllocsPerRun(2, run)
	}
	slices.Sort(counts)
	return counts[len(counts)/2]
}
