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

	mu      sync.Mutex
	cause   error        // set by Cancel or Expire
	expired bool         // by Expire
	real    *realContext // nil until it is needed
}

// Deadline implements context.Context.
func (c *Context) Deadline() (time.Time, bool) { return c.Expiry, !c.Expiry.IsZero() }

// Done implements context.Context.
func (c *Context) Done() <-chan struct{} { return c.realize().Done() }

// Value lets package context find the real context, for its children and its cause.
func (c *Context) Value(key any) any { return c.realize().Value(key) }

// String keeps package fmt from reading the fields, which another goroutine may be writing.
func (*Context) String() string { return "tagwire.HandlerContext" }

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
	switch {
	case c.real != nil:
	case c.cause == nil:
		c.real = newRealContext(c.Expiry)
	default:
		c.real = newRealContext(time.Time{})
		c.real.end(c.cause, c.expired)
	}
	return c.real
}

// Cancel ends the context with that cause, unless it has been ended already.
func (c *Context) Cancel(cause error) { c.end(cause, false) }

// Expire is Cancel, but as if the deadline had passed.
func (c *Context) Expire() { c.end(context.DeadlineExceeded, true) }

func (c *Context) end(cause error, expired bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause != nil {
		return
	}
	if c.cause, c.expired = cause, expired; c.real != nil {
		c.real.end(cause, expired)
	}
}
