package main

import (
	"context"
	"math"

	"github.com/tagwire/tagwire/internal/perf"
)

// maxGrowth is the most that a cost may grow at ten times the load and still be
// called linear. It allows for caches that the larger load no longer fits, and
// is far from the hundredfold growth of a quadratic cost.
const maxGrowth = 20

// load is work that comes in a small and a tenfold form.
type load struct {
	name, work string
	small      job
	grow       func(*perf.Spec)
	time       metric
}

var memory = metric{func(r perf.Result) float64 { return float64(r.Memory) }, perf.FormatBytes, true}

func loads(transport string) []load {
	cost := func(of func(perf.Result) float64) metric { return metric{of, perf.FormatTime, true} }
	idle := work("idle", transport, 8)
	idle.Spec.Peers = 100
	return []load{
		{
			transport + "-peers", transport + ", connect 100 and 1,000 peers", idle,
			func(s *perf.Spec) { s.Peers *= 10 },
			cost(func(r perf.Result) float64 { return float64(r.Connect) }),
		},
		{
			transport + "-pending", transport + ", post and match 10,000 and 100,000 receives", work("pending", transport, 8).withWindow(10_000),
			func(s *perf.Spec) { s.Window *= 10 },
			cost(func(r perf.Result) float64 { return 1e9 * float64(r.Window) / r.Rate }),
		},
		{
			transport + "-size", transport + ", send 32 MiB and 320 MiB", work("bandwidth", transport, 32<<20).withWindow(1),
			func(s *perf.Spec) { s.Size *= 10 },
			cost(func(r perf.Result) float64 { return 1e9 / r.Rate }),
		},
	}
}

// scale checks that time and memory grow linearly.
func (b *bench) scale(ctx context.Context) error {
	chosen, err := selected(b, append(loads("shm"), loads("tcp")...), func(l load) string { return l.name })
	if err != nil {
		return err
	}
	table := grid{{"work", "time", "at ten times", "growth", "memory", "at ten times", "growth"}}
	for _, l := range chosen {
		large := l.small
		l.grow(&large.Spec)
		results, err := b.contest(ctx, l.name, []contender{{"small", l.small}, {"tenfold", large}})
		if err != nil {
			return err
		}
		cells := []string{l.work}
		for _, m := range []metric{l.time, memory} {
			cells = append(cells, m.show(results[0].median(m)), m.show(results[1].median(m)), linear(results[1].against(results[0], m, ratio)))
		}
		table.add(cells...)
	}
	table.print(b.out, "Ten times the load ("+b.method()+"; memory is both processes' peak growth)")
	return nil
}

func linear(growth float64) string {
	switch {
	case math.IsNaN(growth):
		return "n/a"
	case growth > maxGrowth:
		return times(growth) + ": worse than linear"
	}
	return times(growth)
}
