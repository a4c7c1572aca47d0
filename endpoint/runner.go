package endpoint

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/proto"
)

// A runner is a goroutine that runs handlers. Starting one costs more than a whole
// small call, so when its peer has nothing more, one runner lingers: it polls for
// a moment, like any waiter, and takes the next request from whoever sends it.

var lingerings actors.Recycler[*Request]

// run is the body of a runner.
func (s *server) run(r *Request) {
	defer func() {
		if r != nil { // its handler has ended the goroutine
			r = s.finish(r, false)
		}
		s.exit(r)
	}()
	for r != nil {
		r.serve(s)
		r = s.finish(r, true)
	}
}

// serve runs the handler, and contains whatever it does.
func (r *Request) serve(s *server) {
	e := r.From
	var fault *proto.Fault
	returned := false
	defer func() {
		if reason := recover(); !returned {
			e.log.Error("handler panicked", "handler", r.ID, "panic", reason, "stack", string(debug.Stack()))
			fault = new(faultOf(errHandlerPanic))
		}
		r.conclude(fault)
	}()
	if r.handler == nil { // a correct peer asks first
		r.handler = func(context.Context, *Request) error { return fmt.Errorf("%w for id %d", ErrNoHandler, r.ID) }
	}
	ctx := s.ctx
	if r.IsCall() {
		ctx = &r.ctx
	}
	if err := r.handler(ctx, r); err != nil {
		fault = new(faultOf(err)) // which runs the program's code too
	}
	returned = true
}

// finish frees r's place, and returns the runner's next request, or nil.
func (s *server) finish(r *Request, linger bool) *Request {
	m, e := s.matcher, r.From
	m.mu.Lock()
	e.service.running--
	if r.IsCall() {
		delete(e.service.calls, r.number)
		if m.closedFor(&e.origins[proto.Requests]) != nil {
			m.tell(e, reconsider{})
		}
	}
	if next := s.next(e); next != nil || !linger || s.lingers || m.closed != nil {
		m.unlock()
		return next
	}
	f := lingerings.Get()
	s.idle.Bind(f, s.group, nil)
	s.lingers = true
	m.unlock()

	if !actors.Linger(f) {
		m.mu.Lock()
		if !actors.Resolved(f) {
			s.lingers = false
			s.idle.Resolve(nil, nil)
		}
		m.unlock()
	}
	next, _ := lingerings.Await(context.Background(), f)
	return next
}

// exit ends a runner. If it has a request left, another takes its place.
func (s *server) exit(left *Request) {
	if left != nil {
		go s.run(left)
		return
	}
	s.matcher.mu.Lock()
	defer s.matcher.unlock()
	if s.runners--; s.runners == 0 && s.drained != nil {
		close(s.drained)
		s.drained = nil
	}
}

// AwaitHandlers ends the context of active messages, and waits until ctx ends for
// the handlers to return. The endpoints have all ended.
func (w *Worker) AwaitHandlers(ctx context.Context) error {
	s, drained := &w.server, make(chan struct{})
	s.stop(errWorkerClosed)
	s.matcher.mu.Lock()
	if s.drained = drained; s.runners == 0 {
		close(drained)
	}
	s.matcher.unlock()

	select {
	case <-drained:
		return nil
	case <-ctx.Done():
	}
	select {
	case <-drained:
		return nil
	case <-time.After(lastChance):
		return fmt.Errorf("tagwire: closed while a handler was still running: %w", ctx.Err())
	}
}

// lastChance is how long a Shutdown that is out of time still waits for handlers,
// which have only just been cancelled.
const lastChance = 20 * time.Millisecond
