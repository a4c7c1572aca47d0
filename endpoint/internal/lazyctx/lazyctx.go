// Package lazyctx has a context that costs nothing until someone waits on it.
package lazyctx

import (
	"context"
	"sync"
	"time"
)

// Context suits a call's handler. Most handlers never wait on it,
// so it makes a real context, with its channel and timer, only when asked for one.
// The zero value is ready, and has no deadline.
type Context struct {
	// Expiry is the deadline, or zero for none. It is set before the context is shared.
	Expiry time.Time

	mu    sync.Mutex
	cause error           // set by Cancel
	real  context.Context // nil until it is needed
	stop  context.CancelCauseFunc
}

// Deadline implements context.Context.
func (c *Context) Deadline() (time.Time, bool) { return c.Expiry, !c.Expiry.IsZero() }

// Done implements context.Context.
func (c *Context) Done() <-chan struct{} { return c.realize().Done() }

// Value lets package context find the real context, for its children and its cause.
func (c *Context) Value(key any) any { return c.realize().Value(key) }

// Err implements context.Context.
func (c *Context) Err() error {
	c.mu.Lock()
	live := c.real == nil && c.cause == nil && (c.Expiry.IsZero() || time.Until(c.Expiry) > 0)
	c.mu.Unlock()
	if live {
		return nil
	}
	return c.realize().Err()
}

func (c *Context) realize() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.real != nil {
		return c.real
	}
	c.real, c.stop = context.WithCancelCause(context.Background())
	switch {
	case c.cause != nil:
		c.stop(c.cause)
	case !c.Expiry.IsZero():
		var stopTimer context.CancelFunc
		stopParent := c.stop
		c.real, stopTimer = context.WithDeadline(c.real, c.Expiry)
		c.stop = func(cause error) { stopParent(cause); stopTimer() }
	}
	return c.real
}

// Cancel ends the context with that cause, unless it has been cancelled already.
func (c *Context) Cancel(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause != nil {
		return
	}
	if c.cause = cause; c.real != nil {
		c.stop(cause)
	}
}
