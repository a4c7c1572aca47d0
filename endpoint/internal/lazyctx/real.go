package lazyctx

import (
	"context"
	"time"
)

// realContext is one of package context's, which can also be made to expire early.
type realContext struct {
	context.Context
	fuse      fuse
	cancel    context.CancelCauseFunc
	stopTimer context.CancelFunc // nil if there is no deadline
}

func newRealContext(expiry time.Time) *realContext {
	r := &realContext{fuse: fuse{Context: context.Background(), blown: make(chan struct{})}}
	if r.Context, r.cancel = context.WithCancelCause(&r.fuse); !expiry.IsZero() {
		r.Context, r.stopTimer = context.WithDeadline(r.Context, expiry)
	}
	return r
}

// end is called once.
func (r *realContext) end(cause error, expired bool) {
	if expired {
		r.fuse.blow()
	}
	if r.cancel(cause); r.stopTimer != nil {
		r.stopTimer()
	}
}

// fuse is a parent for one context. Package context has no other way to end one with
// DeadlineExceeded on demand.
type fuse struct {
	context.Context
	blown    chan struct{}
	endChild func()
}

func (f *fuse) Done() <-chan struct{} { return f.blown }

func (f *fuse) Err() error {
	select {
	case <-f.blown:
		return context.DeadlineExceeded
	default:
		return nil
	}
}

// AfterFunc is how package context attaches the child without a goroutine. The
// child detaches only once it has ended, and ending it again is harmless.
func (f *fuse) AfterFunc(endChild func()) (stop func() bool) {
	f.endChild = endChild
	return func() bool { return false }
}

func (f *fuse) blow() {
	close(f.blown)
	f.endChild()
}
