package group_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/group"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/child"
)

type place struct {
	Root, Transport string
	Rank, Size      int
	PeerTimeout     time.Duration
}

func (p place) join(t testing.TB) (rank, error) {
	w := newWorker(t, tagwire.WithTransports(p.Transport), tagwire.WithPeerTimeout(p.PeerTimeout))
	g, err := group.Join(testutil.Context(t), w, group.WithRank(p.Rank, p.Size), group.WithRoot(p.Root))
	return rank{g, w}, err
}

// victim takes part in one barrier, and on cue, says what Shrink gives it.
var victim = child.Define("victim", func(self *child.Self, p place) {
	r, err := p.join(self)
	require.NoError(self, err)
	defer r.Close()
	require.NoError(self, r.Barrier(self.Context()))
	self.Say("ready")
	self.Hear()
	_, err = r.Shrink(self.Context())
	self.Say(fmt.Sprint(err))
})

// jobWithVictim starts a job whose rank p.Rank is another process, and returns the rest.
func jobWithVictim(t testing.TB, p place) (*child.Process, []rank) {
	p.Root = tcpRoot(t)
	process, ranks := victim.Start(t, p), make([]rank, p.Size-1)
	succeed(t, ranks, func(ctx context.Context, i int, _ rank) (err error) {
		mine := p
		if mine.Rank = i; i >= p.Rank {
			mine.Rank++
		}
		if ranks[i], err = mine.join(t); err != nil {
			return err
		}
		t.Cleanup(func() { _ = ranks[i].Close() })
		return ranks[i].Barrier(ctx)
	})
	process.Expect("ready")
	return process, ranks
}

func largeSum(ctx context.Context, _ int, r rank) error {
	buf := make([]float32, 1<<16)
	return group.AllReduce(ctx, r.Group, buf, buf, group.Sum)
}

// during runs f at all the ranks, and meanwhile disturb on the test's goroutine.
func during(t testing.TB, ranks []rank, f func(context.Context, int, rank) error, disturb func()) []error {
	errs := make(chan []error, 1)
	go func() { errs <- together(t, ranks, f) }()
	disturb()
	return <-errs
}

func TestEverySurvivorNamesAKilledRank(t *testing.T) {
	for _, transport := range testutil.Transports() {
		for _, dead := range []int{0, 1, 4} {
			t.Run(fmt.Sprint(transport, "/", dead), func(t *testing.T) {
				process, ranks := jobWithVictim(t, place{Transport: transport, Rank: dead, Size: 5, PeerTimeout: time.Hour})
				errs := during(t, ranks, largeSum, process.Kill)
				requireBlames(t, dead, append(errs, together(t, ranks, barrier)...)...)
				require.ErrorIs(t, errs[0], tagwire.ErrPeerLost)
				shrink(t, ranks)
				succeed(t, ranks, func(ctx context.Context, _ int, r rank) error { return tryAll(ctx, r.Group, 1000) })
			})
		}
	}
}

func TestAStoppedRankIsNamedAndShutOut(t *testing.T) {
	if !child.CanStop {
		t.Skip("this system cannot stop a process")
	}
	for _, stopped := range []int{0, 2} {
		t.Run(fmt.Sprint(stopped), func(t *testing.T) {
			t.Parallel()
			process, ranks := jobWithVictim(t, place{Transport: testutil.Transports()[0], Rank: stopped, Size: 4, PeerTimeout: time.Second})
			process.Stop()
			requireBlames(t, stopped, together(t, ranks, largeSum)...)
			shrink(t, ranks)
			process.Continue()
			process.Say("shrink")
			process.Expect(fmt.Sprintf("group: Shrink: rank %d is lost: the other ranks have given this one up", stopped))
			process.Wait()
			succeed(t, ranks, barrier)
		})
	}
}

// BenchmarkKill times how long the last of three survivors takes to hear of a kill.
func BenchmarkKill(b *testing.B) {
	for _, transport := range testutil.Transports() {
		for _, dead := range []int{0, 3} {
			b.Run(fmt.Sprint(transport, "/rank", dead), func(b *testing.B) {
				var times []time.Duration
				for b.Loop() {
					process, ranks := jobWithVictim(b, place{Transport: transport, Rank: dead, Size: 4, PeerTimeout: time.Hour})
					start := time.Now()
					errs := during(b, ranks, barrier, process.Kill)
					times = append(times, time.Since(start))
					requireBlames(b, dead, errs...)
					together(b, ranks, func(_ context.Context, _ int, r rank) error { return errors.Join(r.Close(), r.worker.Close()) })
				}
				slices.Sort(times)
				b.ReportMetric(times[len(times)/2].Seconds()*1e3, "median-ms")
				b.ReportMetric(times[len(times)-1].Seconds()*1e3, "worst-ms")
			})
		}
	}
}

// Three ranks die at random moments, while all run collectives, split and shrink.
func TestSurvivorsAgreeThroughSeveralDeaths(t *testing.T) {
	const size, deaths = 7, 3
	for seed := range uint64(12) {
		transport := testutil.Transports()[int(seed)%len(testutil.Transports())]
		ranks, random := newJob(t, size, tagwire.WithTransports(transport)), rand.New(rand.NewPCG(seed, 0))
		doomed, blamed, members := random.Perm(size)[:deaths], make([][]int, size), make([]int, size-deaths)
		errs := during(t, ranks, func(ctx context.Context, i int, r rank) (err error) {
			g := r.Group
			defer func() { _ = g.Close() }()
			for g.Size() > size-deaths {
				if sub, err := g.Split(ctx, g.Rank()%2, 0); err == nil {
					_ = sub.Barrier(ctx) // which fails only if the parent does
					_ = sub.Close()
				}
				var dead *group.RankError
				if err := tryAll(ctx, g, 3000); errors.As(err, &dead) {
					rest, err := g.Shrink(ctx)
					if err != nil {
						return err
					}
					g, blamed[i] = rest, append(blamed[i], dead.Rank)
				} else if err != nil {
					return err
				}
			}
			return group.Gather(ctx, g, 0, members, []int{i})
		}, func() {
			for _, rank := range doomed {
				time.Sleep(time.Duration(random.IntN(8000)) * time.Microsecond) // any moment will do
				ranks[rank].worker.Abort(errors.New("doomed"))
			}
		})
		for _, i := range members {
			require.NotContains(t, doomed, i, "seed %d: %v", seed, errs)
			require.NoError(t, errs[i], "seed %d", seed)
			require.Equal(t, blamed[members[0]], blamed[i], "seed %d", seed)
		}
		require.Contains(t, doomed, blamed[members[0]][0], "seed %d", seed)
		require.Len(t, slices.Compact(members), size-deaths)
	}
}

func TestADeathLeavesOtherGroupsAlone(t *testing.T) {
	ranks := newJob(t, 4)
	halves := slices.Clone(ranks)
	succeed(t, ranks, func(ctx context.Context, i int, r rank) (err error) {
		halves[i].Group, err = r.Split(ctx, i/2, -i)
		return err
	})
	defer together(t, halves, func(_ context.Context, _ int, r rank) error { return r.Close() })
	ranks[0].worker.Abort(errors.New("out of disk"))
	errs := together(t, ranks[1:], barrier)
	requireBlames(t, 0, errs...)
	require.ErrorContains(t, errs[2], "out of disk")
	requireBlames(t, 1, halves[1].Barrier(testutil.Context(t)))
	succeed(t, halves[2:], largeSum)
}

func TestADeathEndsAWaitOnAPeerThatLives(t *testing.T) {
	ranks := newJob(t, 3)
	ep, err := ranks[0].Peer(testutil.Context(t), 1)
	require.NoError(t, err)
	pending := ep.RecvAsync(testutil.Context(t), tagwire.Any(), nil)
	ranks[2].worker.Abort(errors.New("doomed"))
	_, err = pending.Wait()
	require.True(t, errors.Is(err, tagwire.ErrClosed) || errors.Is(err, tagwire.ErrPeerLost), err)
	requireBlames(t, 2, ranks[0].Barrier(testutil.Context(t)))
	_, err = ranks[0].Peer(testutil.Context(t), 1)
	requireBlames(t, 2, err)
	shrink(t, ranks[:2])
}

func TestARankThatClosesEarlyIsNamed(t *testing.T) {
	for _, early := range []int{0, 3} {
		for _, connected := range []bool{false, true} {
			ranks := newJob(t, 4)
			if connected {
				succeed(t, ranks, barrier)
			}
			require.NoError(t, ranks[early].Close())
			rest := slices.Delete(slices.Clone(ranks), early, early+1)
			errs := together(t, rest, barrier)
			requireBlames(t, early, errs...)
			require.ErrorIs(t, errs[0], tagwire.ErrPeerClosed)
			shrink(t, rest)
			succeed(t, rest, func(_ context.Context, _ int, r rank) error { return r.Close() })
		}
	}
}

func TestAContextsEndNamesTheMissingRankAndFreesTheOthers(t *testing.T) {
	ranks := newJob(t, 8)
	succeed(t, ranks, barrier)
	for _, r := range ranks {
		r.SetRollCallTimeout(time.Hour) // all answer
	}
	errs := together(t, ranks[:7], func(ctx context.Context, i int, r rank) error {
		if i == 0 { // which is no partner of rank 7
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, 20*time.Millisecond)
			defer cancel()
		}
		return r.Barrier(ctx)
	})
	require.ErrorIs(t, errs[0], context.DeadlineExceeded)
	for _, err := range append(errs[1:], ranks[7].Barrier(testutil.Context(t))) {
		require.ErrorContains(t, err, "rank 0 gave up")
	}
	require.Regexp(t, `waiting for ranks? (.*[ -])?7$`, errs[0].Error())
	shrink(t, ranks)
}

func TestAContextThatEndsAfterItsCollectiveDoesNothing(t *testing.T) {
	succeed(t, newJob(t, 3), func(ctx context.Context, _ int, r rank) (err error) {
		for range 200 {
			short, cancel := context.WithCancel(ctx)
			err = errors.Join(err, r.Barrier(short))
			cancel()
			err = errors.Join(err, r.Barrier(context.Background()))
		}
		return err
	})
}

func TestShrinkAgainstACollectiveIsAMismatch(t *testing.T) {
	ranks := newJob(t, 3)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := ranks[2].Shrink(ended)
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorContains(t, err, "waiting for ranks 0, 1")
	for _, err := range together(t, ranks[:2], barrier) {
		require.ErrorIs(t, err, group.ErrMismatch)
		require.ErrorContains(t, err, "rank 2 called Shrink")
	}
	shrink(t, ranks)
}

func TestASecondCollectiveAtOnceIsRefused(t *testing.T) {
	ranks, ctx := newJob(t, 2), testutil.Context(t)
	errs := make(chan error)
	for range 2 {
		go func() { errs <- ranks[0].Barrier(ctx) }()
	}
	assert.ErrorContains(t, <-errs, "another collective is running")
	assert.NoError(t, ranks[1].Barrier(ctx))
	assert.NoError(t, <-errs)
}
