package main

import (
	"context"
	"fmt"
	"math"

	"github.com/tagwire/tagwire/internal/units"
)

// maxRegret is how much more time than the best forced scheme the automatic
// choice may take.
const maxRegret = 1.15

var schemeNames = []string{"auto", "eager", "get", "put", "staged", "pipeline", "fragments"}

// schemes compares the automatic choice with each forced scheme, at every size.
func (b *bench) schemes(ctx context.Context) error {
	chosen, err := selected(b, courses, course.name)
	if err != nil {
		return err
	}
	for _, c := range chosen {
		table := grid{append(append([]string{"size"}, schemeNames...), "auto's time to the best's")}
		for _, size := range b.sweepSizes(1, 64<<20) {
			contenders := make([]contender, len(schemeNames))
			for i, name := range schemeNames {
				contenders[i] = contender{name, work(c.test, c.transport, size)}
				contenders[i].job.Spec.Scheme = name
			}
			results, err := b.contest(ctx, c.name()+" "+units.FormatSize(size), contenders)
			if err != nil {
				return err
			}
			cells := []string{units.FormatSize(size)}
			for _, result := range results {
				cells = append(cells, c.metric.show(result.median(c.metric)))
			}
			table.add(append(cells, regret(results, c.metric))...)
		}
		table.print(b.out, c.title()+" by scheme ("+b.method()+")")
	}
	fmt.Fprintln(b.out, "\nWhere a forced scheme cannot carry a size or a transport, its column shows what the library falls back to.")
	return nil
}

// regret compares the first series, the automatic one, with the best of the rest.
func regret(results []series, m metric) string {
	worst, best := math.NaN(), ""
	for i := 1; i < len(results); i++ {
		slowdown := results[0].against(results[i], m, ratio)
		if !m.lowerWins {
			slowdown = 1 / slowdown
		}
		if slowdown > worst || math.IsNaN(worst) {
			worst, best = slowdown, schemeNames[i]
		}
	}
	switch {
	case math.IsNaN(worst):
		return "n/a"
	case worst > maxRegret:
		return times(worst) + " " + best + ": short"
	}
	return times(worst) + " " + best
}
