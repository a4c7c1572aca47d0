package perf

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// Alternate makes several measurements, each against a second process of its own,
// which all stay connected and take turns. A host's speed drifts within a second, so
// only turns of a few milliseconds can show a small difference.
//
// It returns each spec's result for each turn.
func Alternate(ctx context.Context, specs []Spec, turns int) ([][]Result, error) {
	g, ctx := errgroup.WithContext(ctx)
	results, batons := make([][]Result, len(specs)), make([]baton, len(specs))
	for i, spec := range specs {
		spec.Turns, batons[i] = turns, make(baton)
		g.Go(func() error {
			return withLocalServer(ctx, func(c *Client) (err error) {
				results[i], err = c.run(ctx, spec, batons[i])
				return err
			})
		})
	}
	g.Go(func() error { return conduct(ctx, batons, turns) })
	return results, g.Wait()
}

// conduct gives every session its warm-up and its turns, in an order that reverses
// each time, and then lets them all end.
func conduct(ctx context.Context, batons []baton, turns int) error {
	for turn := range 1 + turns {
		for i := range batons {
			if turn%2 == 1 {
				i = len(batons) - 1 - i
			}
			if err := batons[i].lend(ctx); err != nil {
				return err
			}
		}
	}
	for _, b := range batons {
		close(b)
	}
	return nil
}

// baton is a session's right to run. It receives twice for each pass: before, and
// after. A nil baton is always held.
type baton chan struct{}

// lend returns once the session has run one pass.
func (b baton) lend(ctx context.Context) error {
	for range 2 {
		select {
		case b <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (b baton) hold(ctx context.Context, pass func() error) error {
	if err := b.await(ctx); err != nil {
		return err
	}
	if err := pass(); err != nil {
		return err
	}
	return b.await(ctx)
}

// await also returns once every session has had its last turn.
func (b baton) await(ctx context.Context) error {
	if b == nil {
		return nil
	}
	select {
	case <-b:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
