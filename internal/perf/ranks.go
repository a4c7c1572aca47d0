package perf

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/group"
)

const rankRole = "rank"

// batchTime is about how long the ranks run between asking rank 0 whether to go on.
const batchTime = 5 * time.Millisecond

// collective is a test of package group.
type collective struct {
	// run makes one call. Each rank's src is filled with its rank plus 1, and both
	// vectors have the Spec's size.
	run func(ctx context.Context, g *group.Group, dst, src []float64) error
	// want is what that leaves in all of dst, which starts as a copy of src.
	want func(rank, ranks int) int
}

var (
	allReduce = collective{
		func(ctx context.Context, g *group.Group, dst, src []float64) error {
			return group.AllReduce(ctx, g, dst, src, group.Sum)
		},
		func(_, ranks int) int { return ranks * (ranks + 1) / 2 },
	}
	broadcast = collective{
		func(ctx context.Context, g *group.Group, dst, _ []float64) error {
			return group.Broadcast(ctx, g, 0, dst)
		},
		func(int, int) int { return 1 },
	}
)

// runRanks measures a collective, in a process on this host for each rank.
func runRanks(ctx context.Context, spec Spec) (result Result, err error) {
	if spec.Loop != nil {
		return result, fmt.Errorf("%w: a Loop cannot end the passes of other processes", errors.ErrUnsupported)
	}
	if spec, err = spec.Resolve(); err != nil {
		return result, err
	}
	text, err := json.Marshal(spec)
	if err != nil {
		return result, err
	}
	// With a Unix socket as the root, the "tcp" lanes would be Unix sockets too.
	port, err := FreePort()
	if err != nil {
		return result, err
	}
	var processes []*Process
	defer func() { err = errors.Join(err, closeAll(processes)) }()
	for rank := range spec.Ranks {
		p, err := Start(ctx, rankRole, string(text), strconv.Itoa(rank), "127.0.0.1:"+port)
		if err != nil {
			return result, err
		}
		processes = append(processes, p)
	}
	results, err := collect(processes, rankRole)
	if err != nil {
		return result, err
	}
	return results[0], nil
}

// runRank is the process of one rank. Its arguments are the Spec, the rank and the root.
func runRank(ctx context.Context, args []string) error {
	var spec Spec
	if len(args) != 3 || json.Unmarshal([]byte(args[0]), &spec) != nil {
		return errors.New("no measurement was given")
	}
	rank, err1 := strconv.Atoi(args[1])
	test, err2 := Find(spec.Test)
	opts, err3 := spec.options()
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	w, err := tagwire.NewWorker(opts...)
	if err != nil {
		return err
	}
	defer w.Close()
	fmt.Println("ready")
	ctx, cancel := context.WithTimeout(ctx, spec.timed()+grace)
	defer cancel()
	g, err := group.Join(ctx, w, group.WithRank(rank, spec.Ranks), group.WithRoot(args[2]))
	if err != nil {
		return err
	}
	result, err := test.collective.measure(ctx, g, spec)
	if err == nil && rank == 0 && spec.Ranks > 1 {
		result.Via, err = viaPeer(ctx, g)
	}
	if err := errors.Join(err, g.Barrier(ctx), g.Close()); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

// viaPeer names the lanes that the group has to rank 1.
func viaPeer(ctx context.Context, g *group.Group) ([]string, error) {
	ep, err := g.Peer(ctx, 1)
	if err != nil {
		return nil, err
	}
	return via(ep), nil
}

// measure counts each call as one message, and its times are those of the batches' means.
func (c *collective) measure(ctx context.Context, g *group.Group, spec Spec) (Result, error) {
	src := slices.Repeat([]float64{float64(g.Rank() + 1)}, spec.Size/wordSize)
	dst := slices.Clone(src)
	r, batch := Result{Spec: spec}, []int64{1}
	var means histogram
	for _, duration := range []time.Duration{spec.WarmUp(), spec.Duration} {
		copy(dst, src)
		means, r.Messages, r.Elapsed = histogram{}, 0, 0
		before := mallocs()
		for going := true; going; {
			start := time.Now()
			for range batch[0] {
				if err := c.run(ctx, g, dst, src); err != nil {
					return r, err
				}
			}
			took := time.Since(start)
			means.add(took / time.Duration(batch[0]))
			r.Messages, r.Elapsed = r.Messages+batch[0], r.Elapsed+took

			// Rank 0 sets the next batch, and negates it to end the pass.
			if took < batchTime/2 {
				batch[0] *= 2
			}
			if r.Elapsed >= duration {
				batch[0] = -batch[0]
			}
			if err := group.Broadcast(ctx, g, 0, batch); err != nil {
				return r, err
			}
			going, batch[0] = batch[0] > 0, max(batch[0], -batch[0])
		}
		r.Allocs = float64(mallocs()-before) / float64(r.Messages)
	}

	want := float64(c.want(g.Rank(), g.Size()))
	if i := slices.IndexFunc(dst, func(x float64) bool { return x != want }); i >= 0 {
		return r, fmt.Errorf("element %d of the result is %v, and not %v", i, dst[i], want)
	}
	r.P50, r.P99, r.P999 = means.quantile(0.5), means.quantile(0.99), means.quantile(0.999)
	r.Rate = float64(r.Messages) / r.Elapsed.Seconds()
	r.Bandwidth = r.Rate * float64(spec.Size)
	return r, nil
}
