package endpoint

import (
	"context"
	"sync"
	"time"
)

// callContext is the context of a call's handler. Most handlers never wait on it,
// so it makes a real context, with its channel and timer, only when asked for one.
type callContext struct {
	deadline time.Time // zero means none; it never changes

	mu    sync.Mutex
	cause error           // set by cancel
	real  context.Context // nil until it is needed
	stop  context.CancelCauseFunc
}

func (c *callContext) Deadline() (time.Time, bool) { return c.deadline, !c.deadline.IsZero() }

func (c *callContext) Done() <-chan struct{} { return c.realize().Done() }

// Value lets package context find the real context, for its children and its cause.
func (c *callContext) Value(key any) any { return c.realize().Value(key) }

func (c *callContext) Err() error {
	c.mu.Lock()
	live := c.real == nil && c.cause == nil && (c.deadline.IsZero() || time.Until(c.deadline) > 0)
	c.mu.Unlock()
	if live {
		return nil
	}
	return c.realize().Err()
}

func (c *callContext) realize() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.real != nil {
		return c.real
	}
	c.real, c.stop = context.WithCancelCause(context.Background())
	switch {
	case c.cause != nil:
		c.stop(c.cause)
	case !c.deadline.IsZero():
		var stopTimer context.CancelFunc
		stopParent := c.stop
		c.real, stopTimer = context.WithDeadline(c.real, c.deadline)
		c.stop = func(cause error) { stopParent(cause); stopTimer() }
	}
	return c.real
}

func (c *callContext) cancel(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause != nil {
		return
	}
	if c.cause = cause; c.real != nil {
		c.stop(cause)
	}
}
