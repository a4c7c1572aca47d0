package lazyctx

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var errCause = errors.New("the cause")

func isDone(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return true
	default:
		return false
	}
}

func TestTheFirstEndReachesTheContextAndItsChildren(t *testing.T) {
	for _, end := range []struct {
		name       string
		happen     func(*Context)
		err, cause error
	}{
		{"cancelled", func(c *Context) { c.Cancel(errCause) }, context.Canceled, errCause},
		{"expired early", (*Context).Expire, context.DeadlineExceeded, context.DeadlineExceeded},
		{"expired", func(*Context) { time.Sleep(time.Minute); synctest.Wait() }, context.DeadlineExceeded, context.DeadlineExceeded},
	} {
		for _, awaited := range []bool{false, true} {
			t.Run(fmt.Sprint(end.name, ", awaited: ", awaited), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					c := &Context{Expiry: time.Now().Add(time.Minute)}
					family := []context.Context{c}
					if awaited {
						child, cancel := context.WithCancel(c)
						defer cancel()
						require.False(t, isDone(c) || isDone(child))
						family = append(family, child)
					}
					require.NoError(t, c.Err())

					end.happen(c)
					for range 2 {
						for _, ctx := range family {
							require.Equal(t, end.err, ctx.Err())
							require.Equal(t, end.cause, context.Cause(ctx))
							require.True(t, isDone(ctx))
						}
						c.Cancel(errors.New("too late"))
						c.Expire()
					}
				})
			})
		}
	}
}

func TestDeadlineIsTheExpiry(t *testing.T) {
	_, has := new(Context).Deadline()
	require.False(t, has)
	c := &Context{Expiry: time.Now()}
	deadline, has := c.Deadline()
	require.True(t, has)
	require.Equal(t, c.Expiry, deadline)
}

func TestAContextThatNobodyWaitsOnAllocatesNothing(t *testing.T) {
	c := new(Context)
	require.Zero(t, testing.AllocsPerRun(10, func() {
		*c = Context{Expiry: time.Now().Add(time.Hour)}
		_ = c.Err()
		c.Cancel(errCause)
	}))
}

var escaped context.Context

// BenchmarkHandlerThatNeverWaits is what a call with a deadline pays for its context.
func BenchmarkHandlerThatNeverWaits(b *testing.B) {
	expiry := time.Now().Add(time.Hour)
	b.Run("lazy", func(b *testing.B) {
		for b.Loop() {
			ctx := &Context{Expiry: expiry}
			escaped = ctx
			ctx.Cancel(context.Canceled)
		}
	})
	b.Run("standard", func(b *testing.B) {
		for b.Loop() {
			parent, cancel := context.WithCancelCause(context.Background())
			ctx, stop := context.WithDeadline(parent, expiry)
			escaped = ctx
			cancel(context.Canceled)
			stop()
		}
	})
}

func TestPrintingReadsNoField(t *testing.T) {
	var c Context
	before := fmt.Sprint(&c)
	c.Cancel(context.Canceled)
	require.Equal(t, before, fmt.Sprint(&c))
}
