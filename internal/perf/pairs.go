package perf

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
)

const pairRole = "pair"

// Together starts n processes in a role that calls [TakePart], and has them begin
// their timed passes at the same moment. The result has the sum of their rates,
// and the worst of their times.
func Together(ctx context.Context, n int, role string, args ...string) (total Result, err error) {
	processes, err := startAll(ctx, n, role, args...)
	if err != nil {
		return total, err
	}
	defer func() { err = errors.Join(err, closeAll(processes)) }()
	for _, p := range processes {
		if err := p.cue(); err != nil {
			return total, err
		}
	}
	results, err := collect(processes, role)
	if err != nil {
		return total, err
	}
	total = results[0]
	for _, r := range results[1:] {
		total.add(r)
	}
	return total, nil
}

// TakePart makes the measurement of one process that [Together] started. The
// process may be closed as soon as measure returns.
func TakePart(ctx context.Context, spec Spec, measure func(Spec) (Result, error)) error {
	spec.Ready = func() error {
		fmt.Println("ready")
		return awaitCue(ctx)
	}
	result, err := measure(spec)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

// add takes in a measurement that ran at the same time as r.
func (r *Result) add(other Result) {
	mallocs := r.Allocs*float64(r.Messages) + other.Allocs*float64(other.Messages)
	r.Messages += other.Messages
	r.Allocs = mallocs / float64(max(r.Messages, 1))
	r.Rate += other.Rate
	r.Bandwidth += other.Bandwidth
	r.Memory += other.Memory
	r.Elapsed = max(r.Elapsed, other.Elapsed)
	r.P50, r.P99, r.P999 = max(r.P50, other.P50), max(r.P99, other.P99), max(r.P999, other.P999)
}

func runPairs(ctx context.Context, n int, spec Spec) (Result, error) {
	if spec.Loop != nil {
		return Result{}, fmt.Errorf("%w: a Loop cannot end the passes of other processes", errors.ErrUnsupported)
	}
	text, err := json.Marshal(spec)
	if err != nil {
		return Result{}, err
	}
	return Together(ctx, n, pairRole, string(text))
}

// runPair is the client's process of one pair.
func runPair(ctx context.Context, args []string) error {
	var spec Spec
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), &spec) != nil {
		return errors.New("no measurement was given")
	}
	return TakePart(ctx, spec, func(spec Spec) (result Result, err error) {
		err = withLocalServer(ctx, func(c *Client) (err error) {
			result, err = c.runOnce(ctx, spec)
			return err
		})
		return result, err
	})
}
