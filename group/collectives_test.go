package group_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/group"
	"github.com/tagwire/tagwire/internal/race"
	"github.com/tagwire/tagwire/internal/testutil"
)

var huge = flag.Bool("group.huge", false, "test lengths past 2 GiB, in about 9 GiB of memory")

// values returns elements from up to to of a rank's endless vector.
func values(rank, from, to int) []int32 {
	s := make([]int32, to-from)
	for i := range s {
		s[i] = int32((from+i)*(2*rank+1) + rank)
	}
	return s
}

// tryAll runs every collective on blocks of n, and checks the results.
func tryAll(ctx context.Context, g *group.Group, n int) (err error) {
	me, size, root := g.Rank(), g.Size(), n%g.Size()
	check := func(what string, failure error, want, got []int32) {
		if err = errors.Join(err, failure); failure == nil && !slices.Equal(want, got) {
			err = errors.Join(err, fmt.Errorf("%s of %d is wrong", what, n))
		}
	}
	sum := func(from, to int) []int32 {
		total := make([]int32, to-from)
		for rank := range size {
			for i, x := range values(rank, from, to) {
				total[i] += x
			}
		}
		return total
	}
	atRoot := func(s []int32) []int32 {
		if me != root {
			return nil
		}
		return s
	}
	var all []int32
	for rank := range size {
		all = append(all, values(rank, 0, n)...)
	}

	src, dst, total := values(me, 0, n), make([]int32, n), sum(0, n)
	check("AllReduce", group.AllReduce(ctx, g, dst, src, group.Sum), total, dst)
	dst = slices.Clone(src)
	check("AllReduce in place", group.AllReduce(ctx, g, dst, dst, group.Sum), total, dst)
	dst = atRoot(make([]int32, n))
	check("Reduce", group.Reduce(ctx, g, root, dst, src, group.Sum), atRoot(total), dst)
	dst = slices.Clone(src)
	check("Broadcast", group.Broadcast(ctx, g, root, dst), values(root, 0, n), dst)
	check("ReduceScatter", group.ReduceScatter(ctx, g, dst, values(me, 0, size*n), group.Sum), sum(me*n, me*n+n), dst)
	check("Scatter", group.Scatter(ctx, g, root, dst, atRoot(all)), src, dst)
	dst = make([]int32, size*n)
	check("AllGather", group.AllGather(ctx, g, dst, src), all, dst)
	dst = atRoot(make([]int32, size*n))
	check("Gather", group.Gather(ctx, g, root, dst, src), atRoot(all), dst)
	check("the source", g.Barrier(ctx), values(me, 0, n), src)
	return err
}

func TestCollectives(t *testing.T) {
	for _, transport := range testutil.Transports() {
		for _, size := range []int{1, 2, 3, 4, 7} {
			t.Run(fmt.Sprint(transport, "/", size), func(t *testing.T) {
				ranks := newJob(t, size, tagwire.WithTransports(transport))
				for _, n := range []int{0, 1, 5, 1025, 9001, 600_011 / size} {
					succeed(t, ranks, func(ctx context.Context, _ int, r rank) error { return tryAll(ctx, r.Group, n) })
				}
				succeed(t, ranks, func(_ context.Context, _ int, r rank) error { return r.Close() })
			})
		}
	}
}

func TestCollectivesWhenEverySendWaitsForItsReceive(t *testing.T) {
	ranks := newJob(t, 3, tagwire.WithScheme(tagwire.SchemePut))
	for _, n := range []int{1, 50_000} {
		succeed(t, ranks, func(ctx context.Context, _ int, r rank) error { return tryAll(ctx, r.Group, n) })
	}
}

func TestOperationsAndTypes(t *testing.T) {
	type kelvin float32
	succeed(t, newJob(t, 3), func(ctx context.Context, i int, r rank) error {
		sum := []kelvin{kelvin(i + 2)}
		product, least, greatest := []complex128{complex(0, float64(i+1))}, []int8{int8(-i)}, []uint{uint(i) << 30}
		err := errors.Join(
			group.AllReduce(ctx, r.Group, sum, sum, group.Sum),
			group.AllReduce(ctx, r.Group, product, product, group.Prod),
			group.AllReduce(ctx, r.Group, least, least, group.Min),
			group.AllReduce(ctx, r.Group, greatest, greatest, group.Max))
		assert.Equal(t, []any{kelvin(9), -6i, int8(-2), uint(2 << 30)}, []any{sum[0], product[0], least[0], greatest[0]})
		return err
	})
}

func TestEveryRankGetsTheSameBitsOnEveryTransport(t *testing.T) {
	for n, size := range map[int]int{99: 4, 100: 6, 5000: 6, 50_000: 6} {
		var first []byte
		for _, transport := range testutil.Transports() {
			results := make([][]float64, size)
			succeed(t, newJob(t, len(results), tagwire.WithTransports(transport)), func(ctx context.Context, i int, r rank) error {
				random := rand.New(rand.NewPCG(uint64(i), 0))
				for range n {
					results[i] = append(results[i], math.Ldexp(random.NormFloat64(), random.IntN(40)))
				}
				results[i][0] = math.Float64frombits(math.Float64bits(math.NaN()) + uint64(i))
				return group.AllReduce(ctx, r.Group, results[i], results[i], group.Sum)
			})
			if first == nil {
				first = tagwire.Bytes(results[0])
			}
			for _, result := range results {
				testutil.SameBytes(t, first, tagwire.Bytes(result))
			}
		}
	}
}

func TestAllToAll(t *testing.T) {
	part := func(from, to int) []byte {
		lengths := []int{0, 1, 128, 129, 0, 70_000, 1<<20 + 1}
		return testutil.Pattern(uint64(from*100+to), lengths[(3*from+to)%len(lengths)])
	}
	for _, transport := range testutil.Transports() {
		for _, size := range []int{1, 2, 5} {
			succeed(t, newJob(t, size, tagwire.WithTransports(transport)), func(ctx context.Context, i int, r rank) error {
				var out [][]byte
				for to := range size {
					out = append(out, part(i, to))
				}
				in, err := group.AllToAll(ctx, r.Group, out)
				clear(out[i])
				assert.Len(t, in, size)
				for from, got := range in {
					assert.True(t, bytes.Equal(part(from, i), got), "from %d to %d", from, i)
				}
				return err
			})
		}
	}
}

func TestAllToAllKeepsAPartThatOutgrowsItsFirstBuffer(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes 1 GiB")
	}
	long := make([]byte, 256<<20+5)
	copy(long, "first")
	copy(long[len(long)-10:], "0123456789")
	parts := [][]byte{long, long[:200]}
	succeed(t, newJob(t, 2), func(ctx context.Context, i int, r rank) error {
		out := make([][]byte, 2)
		out[1-i] = parts[i]
		in, err := group.AllToAll(ctx, r.Group, out)
		assert.True(t, err != nil || bytes.Equal(parts[1-i], in[1-i]))
		return err
	})
}

func TestAllToAllDoesNotAllocateOnARanksWord(t *testing.T) {
	ranks := newJob(t, 2)
	errs := together(t, ranks, func(ctx context.Context, i int, r rank) error {
		if i == 1 {
			return errors.Join(r.ClaimPart(ctx, min(1<<38-1, math.MaxInt)), r.Close())
		}
		_, err := group.AllToAll(ctx, r.Group, make([][]byte, 2))
		return err
	})
	requireBlames(t, 1, errs[0])
}

func TestSplit(t *testing.T) {
	colours, keys := []int{7, 0, 7, -1, 7, 0}, []int{5, 0, -5, 0, 5, 0}
	want := [][]int{{2, 0, 4}, {1, 5}, {2, 0, 4}, nil, {2, 0, 4}, {1, 5}}
	succeed(t, newJob(t, 6), func(ctx context.Context, i int, r rank) error {
		sub, err := r.Split(ctx, colours[i], keys[i])
		if err = errors.Join(err, r.Close()); err != nil || want[i] == nil {
			assert.Nil(t, sub)
			return err
		}
		members := make([]int, sub.Size())
		err = group.AllGather(ctx, sub, members, []int{i})
		assert.Equal(t, want[i], members)
		return errors.Join(err, sub.Close())
	})
}

func TestRanksThatDisagreeAllGetAnError(t *testing.T) {
	type call func(context.Context, *group.Group) error
	sum := func(n int, op group.Op) call {
		return func(ctx context.Context, g *group.Group) error {
			return group.AllReduce(ctx, g, make([]float64, n), make([]float64, n), op)
		}
	}
	broadcast := func(root int) call {
		return func(ctx context.Context, g *group.Group) error { return group.Broadcast(ctx, g, root, []byte{1}) }
	}
	jobs := [][]rank{newJob(t, 3), newJob(t, 4), newJob(t, 5)}
	for i, c := range []struct {
		most, odd call
		want      string
	}{
		{sum(1, group.Sum), sum(1, group.Max), "on the operation: .*AllReduce \\(Max\\) of 1 float64"},
		{sum(1, group.Sum), broadcast(0), "on the operation: .*Broadcast of 1 uint8 with root 0"},
		{sum(1, group.Sum), sum(0, group.Sum), "on the length"},
		{sum(1, group.Sum), sum(1<<18, group.Sum), "on the length"},
		{sum(1<<12, group.Sum), sum(1<<13, group.Sum), "on the length"},
		{broadcast(0), broadcast(2), "on the root"},
		{broadcast(0), func(ctx context.Context, g *group.Group) error { return group.Broadcast(ctx, g, 0, []int8{1}) }, "on the type"},
		{broadcast(0), broadcast(5), "called Broadcast wrongly: the root is 5, in a group of"},
		{sum(1, group.Sum), sum(1, 9), "Op\\(9\\) is not defined for float64"},
		{sum(2, group.Sum), func(ctx context.Context, g *group.Group) error {
			return group.AllReduce(ctx, g, make([]float64, 1), make([]float64, 2), group.Sum)
		}, "dst has a length of 1, and must have 2"},
		{sum(2, group.Sum), func(ctx context.Context, g *group.Group) error {
			s := make([]float64, 3)
			return group.AllReduce(ctx, g, s[1:], s[:2], group.Sum)
		}, "overlap"},
		{sum(1, group.Sum), func(ctx context.Context, g *group.Group) error {
			_, err := group.AllToAll(ctx, g, nil)
			return err
		}, "0 parts, for . ranks"},
	} {
		for _, ranks := range jobs {
			for _, err := range together(t, ranks, func(ctx context.Context, me int, r rank) error {
				if me == i%len(ranks) {
					return c.odd(ctx, r.Group)
				}
				return c.most(ctx, r.Group)
			}) {
				require.ErrorIs(t, err, group.ErrMismatch)
				require.Regexp(t, c.want, err.Error())
			}
			shrink(t, ranks)
		}
	}
}

func TestSmallCollectivesDoNotAllocate(t *testing.T) {
	testutil.Need(t, "shm")
	if race.Enabled {
		t.Skip("the race detector allocates")
	}
	const runs = 2000
	succeed(t, newJob(t, 2, tagwire.WithTransports("shm")), func(ctx context.Context, i int, r rank) (err error) {
		one, two := make([]float64, 1), make([]float64, 2)
		round := func() {
			err = errors.Join(err, group.AllReduce(ctx, r.Group, one, one, group.Sum), r.Barrier(ctx),
				group.Broadcast(ctx, r.Group, 1, one), group.AllGather(ctx, r.Group, two, one), group.Gather(ctx, r.Group, 0, two, one))
		}
		if i == 0 {
			assert.Zero(t, testing.AllocsPerRun(runs, round))
			return err
		}
		for range 1 + runs {
			round()
		}
		return err
	})
}

func TestLengthsPast2GiB(t *testing.T) {
	if !*huge || math.MaxInt == math.MaxInt32 {
		t.Skip("it needs -group.huge")
	}
	n := min(1<<31+12345, math.MaxInt)
	succeed(t, newJob(t, 2), func(ctx context.Context, i int, r rank) error {
		buf := bytes.Repeat([]byte{byte(i + 1)}, n)
		buf[n-1] = 10
		check := func(err error, b []byte, most, last byte) {
			assert.NoError(t, err)
			assert.Equal(t, [2]int{n - 1, int(last)}, [2]int{bytes.Count(b, []byte{most}), int(b[len(b)-1])})
		}
		check(group.AllReduce(ctx, r.Group, buf, buf, group.Sum), buf, 3, 20)
		err := group.Reduce(ctx, r.Group, 1, buf, buf, group.Sum)
		check(errors.Join(err, group.Broadcast(ctx, r.Group, 1, buf)), buf, 6, 40)
		out := make([][]byte, 2)
		out[1-i] = buf
		in, err := group.AllToAll(ctx, r.Group, out)
		if err == nil {
			check(nil, in[1-i], 6, 40)
		}
		return err
	})
}

func TestARankThatJoinsNoGroupMayCloseIt(t *testing.T) {
	succeed(t, newJob(t, 2), func(ctx context.Context, i int, r rank) error {
		part, err := r.Split(ctx, -i, 0)
		if err != nil {
			return err
		}
		return part.Close()
	})
}
