package group

import (
	"context"
	"errors"
	"fmt"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/group/internal/kernel"
	"github.com/tagwire/tagwire/group/internal/schedule"
)

// The states of a group.
//
//	idle -> running -> idle
//	           \-> watched -> idle
//	                  \-> interrupted -> idle
const (
	idle        = iota
	running     // a collective, or Shrink
	watched     // and its context is the one in Group.watch
	interrupted // and that has ended
)

var (
	errConcurrent = errors.New("another collective is running on this group: give each goroutine its own, from Split")
	// errReported ends a collective whose trouble is on its way to the log.
	errReported = errors.New("reported")
)

// call is one rank's part in one collective.
type call struct {
	signature
	dst, src []byte
	flaw     error // in the arguments

	waitingFor int // the rank on which a failed step was stuck
}

// contextWatch follows the context of the latest collective that had one. Programs use
// one context for many collectives, which then pay nothing to be interruptible.
type contextWatch struct {
	done <-chan struct{}
	stop func() bool
}

// run is the whole of a collective that has only a schedule.
func (g *Group) run(ctx context.Context, c *call) error {
	err := g.begin(ctx, c)
	if err == nil {
		err = g.execute(c)
	}
	return g.conclude(ctx, c, err)
}

// begin enters a collective. The caller passes its result on to conclude.
func (g *Group) begin(ctx context.Context, c *call) error {
	if !g.state.CompareAndSwap(idle, running) {
		return errConcurrent
	}
	c.waitingFor = schedule.Nobody
	g.entered.Add(1)
	if g.limited.Load() {
		g.node.mu.Lock()
		g.review()
		g.node.mu.Unlock()
	}
	if done := ctx.Done(); done != nil {
		if done != g.watch.done {
			g.watchContext(ctx)
		}
		g.state.Store(watched)
		if err := ctx.Err(); err != nil {
			g.interrupt(done, err)
			return err
		}
	}
	if c.check(g.Size()); c.flaw == nil {
		c.flaw = g.node.worker.Hold(&g.hold, c.dst, c.src)
	}
	if c.flaw != nil {
		return g.reportFlaw(c)
	}
	if g.failing.Load() {
		return errReported
	}
	return g.life.Err()
}

// reportFlaw fails the group, whose other ranks would wait for this one, or pair with its next call.
func (g *Group) reportFlaw(c *call) error {
	g.reportMismatch("rank %d called %v wrongly: %v", g.rank, c.collective, c.flaw)
	return errReported
}

// check finds the flaws that any collective can have.
func (c *call) check(size int) {
	switch {
	case c.root < 0 || c.root >= size:
		c.flaw = fmt.Errorf("the root is %d, in a group of %d", c.root, size)
	case !kernel.Defined(c.op, c.typ):
		c.flaw = fmt.Errorf("%v is not defined for %v", c.op, c.typ)
	case uint64(c.count) > maxCount:
		c.flaw = fmt.Errorf("%w: %d elements, and the limit is %d", tagwire.ErrTooLarge, c.count, uint64(maxCount))
	}
}

func (g *Group) watchContext(ctx context.Context) {
	g.node.mu.Lock()
	defer g.node.mu.Unlock()
	if g.watch.stop != nil {
		g.watch.stop()
	}
	if done := ctx.Done(); !g.closed {
		g.watch = contextWatch{done, context.AfterFunc(ctx, func() { g.interrupt(done, ctx.Err()) })}
	}
}

// interrupt gives up the running collective, if done is its context's.
func (g *Group) interrupt(done <-chan struct{}, cause error) {
	g.node.mu.Lock()
	defer g.node.mu.Unlock()
	if g.watch.done == done && g.state.CompareAndSwap(watched, interrupted) {
		g.giveUp(cause)
	}
}

// conclude leaves a collective. If it failed, the error is the group's.
func (g *Group) conclude(ctx context.Context, c *call, err error) error {
	owner := !errors.Is(err, errConcurrent)
	if owner {
		g.hold.Release()
	}
	if err == nil && (g.state.CompareAndSwap(watched, idle) || g.state.CompareAndSwap(running, idle)) {
		return nil
	}
	if owner {
		<-g.life.Done()
		g.state.Store(idle)
		err = context.Cause(g.life)
	}
	if gaveUp, ok := errors.AsType[*gaveUpError](err); ok {
		missing := gaveUp.missing
		if len(missing) == 0 && c.waitingFor != schedule.Nobody {
			missing = []int{c.waitingFor}
		}
		if err = (&gaveUpError{gaveUp.rank, gaveUp.reason, missing}); ctx.Err() != nil {
			err = fmt.Errorf("%w%s", ctx.Err(), waitingFor(missing))
		}
	}
	return fmt.Errorf("group: %v: %w", c.collective, err)
}
