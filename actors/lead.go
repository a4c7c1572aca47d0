package actors

import (
	"context"
)

// A waiter that has a CQ to itself sleeps on that CQ, as a goroutine sleeps on a
// net.Conn. Its result then costs one wake-up: its own, by Go's poller.

// tryLead makes the caller the driver of the group's one CQ, if that has none. It
// must then call lead.
func (g *Group) tryLead() *CQ {
	if len(g.cqs) != 1 {
		return nil
	}
	cq := g.cqs[0]
	d := &cq.pollers
	if cq.pool.fakeTime || d.demand.Load() > 0 || d.ready.Load() > 0 || !d.driving.TryLock() {
		return nil
	}
	d.caller.on.Store(true)
	return cq
}

// lead drives the CQ until s is resolved, ctx ends, the CQ stops or others use it.
func (cq *CQ) lead(ctx context.Context, s *signal) {
	d := &cq.pollers
	defer cq.resign(&d.caller)
	if !d.stopping.Load() {
		if shared := d.alarm.set(ctx, cq); !shared {
			defer d.alarm.unset()
		}
		cq.drive(&d.caller, func() bool {
			return !s.resolved() && ctx.Err() == nil && d.demand.Load() == 0 && !cq.callersBusy()
		})
	}
}

// wakeLeader has the caller that drives the CQ look at its signal and its context.
func (cq *CQ) wakeLeader() {
	if cq.pollers.caller.asleep.Load() {
		cq.hw.Interrupt()
	}
}

// alarm wakes a CQ's leader when its context ends. It stays set between waits that share
// a context, so that they allocate nothing. For any other it would start a goroutine when
// the program cancels that.
type alarm struct {
	done <-chan struct{} // of the latest context that can end
	stop func() bool     // nil unless it is set
}

// set reports whether the alarm should stay set after the wait.
func (a *alarm) set(ctx context.Context, cq *CQ) (shared bool) {
	done := ctx.Done()
	if done == nil {
		return true
	}
	if shared = done == a.done; !shared || a.stop == nil {
		a.unset()
		a.done, a.stop = done, context.AfterFunc(ctx, cq.wakeLeader)
	}
	return shared
}

func (a *alarm) unset() {
	if a.stop != nil {
		a.stop()
		a.stop = nil
	}
}
