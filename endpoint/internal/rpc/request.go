package rpc

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/tagwire/tagwire/endpoint/internal/lazyctx"
	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto/wire"
)

// Request is an active message or a call whose handler runs. Its exported methods are those
// of endpoint.Request, which describes them. They need no lock of the caller's.
type Request struct {
	// Body is nil if there is no handler.
	Body Body

	peer   *Peer
	link   fifo.Link[*Request] // in handlerPool.ready
	number uint64              // of the call, or wire.NoCall
	size   int                 // of the payload
	ctx    lazyctx.Context

	mu       sync.Mutex          // held for the whole of each method
	whole    *match.Unexpected   // that has the payload, if one has
	awaiting *match.Announcement // while the sender has the payload, and awaits a decision
	over     bool                // the handler has returned
	replied  bool

	returned, failed bool // how its handler ended
	handler          uint32
	cost             int // in the budget
}

// Body is a request as the program sees it.
type Body interface {
	// Run calls the program's handler.
	Run(ctx context.Context) error
}

var (
	// ErrPanicked is what [Host.FaultOf] is given for a handler that did not return.
	ErrPanicked = errors.New("the handler panicked")

	errRequestOver = errors.New("the request's handler has returned")
	errPayloadGone = errors.New("the request's payload has already been received or dropped")
	errNotCall     = errors.New("an active message takes no reply")
	errReplied     = errors.New("the call has already had its reply")
)

func (p *Peer) newRequest(u *match.Unexpected) (r *Request) {
	head, _ := wire.ParseRequest(u.Meta()) // checked on arrival
	size := u.Info().Len
	if h := p.handlers[head.Handler]; h != nil {
		r = h.NewRequest(p, head.Handler, head.Header, size)
	} else {
		r = new(Request)
	}
	r.peer, r.link.Item, r.number, r.size, r.handler = p, r, u.Tag(), size, head.Handler
	if r.IsCall() && u.Expiry != 0 {
		r.ctx.Expiry = p.server.epoch.timeAt(u.Expiry, u.Expiry-head.Timeout, p.requests.Ref)
	}
	if r.awaiting = u.Announcement(); r.awaiting == nil {
		r.whole = u
	}
	return r
}

// IsCall reports whether the sender waits for a reply.
func (r *Request) IsCall() bool { return r.number != wire.NoCall }

// Data returns the payload in a buffer of the library's.
func (r *Request) Data() ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.whole == nil {
		if r.awaiting == nil {
			return nil, r.unavailableError()
		}
		if limit := r.peer.server.matcher.MaxMessage; r.size > limit {
			return nil, r.peer.Host.Wrap(fmt.Errorf("%w: a payload of %d bytes exceeds the limit of %d", hwio.ErrTooLarge, r.size, limit))
		}
		if err := r.fetch(nil); err != nil {
			return nil, err
		}
	}
	return r.whole.Payload(), nil
}

// Recv puts the payload in hold, which it takes over.
func (r *Request) Recv(hold memh.BufferRef) (err error) {
	host := r.peer.Host
	if hold.Closed() {
		return host.Wrap(memh.ErrRegionClosed)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.awaiting != nil {
		return r.fetch(&hold)
	}
	defer hold.Release()
	switch {
	case r.whole == nil:
		return r.unavailableError()
	case r.size > len(hold.Bytes):
		err = match.TruncatedError(r.size, len(hold.Bytes))
	default:
		err = hold.CopyIn(0, r.whole.Payload())
	}
	if err != nil {
		return host.Wrap(err)
	}
	return nil
}

func (r *Request) unavailableError() error {
	if r.over {
		return r.peer.Host.Wrap(errRequestOver)
	}
	return r.peer.Host.Wrap(errPayloadGone)
}

// fetch runs the rendezvous. With no hold, the payload goes to r.whole.
func (r *Request) fetch(hold *memh.BufferRef) (err error) {
	a := r.awaiting
	r.awaiting = nil
	r.whole, err = a.Fetch(hold)
	return err
}

// refusePayload lets the sender of a payload that was not taken go on.
func (r *Request) refusePayload(status wire.Status, reason string) {
	if a := r.awaiting; a != nil {
		r.awaiting = nil
		r.peer.requests.Ref.Tell(match.Refused{ID: a.ID, Status: status, Reason: reason})
	}
}

// Reply answers a call, once.
func (r *Request) Reply(data []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch host := r.peer.Host; {
	case r.over:
		return host.Wrap(errRequestOver)
	case !r.IsCall():
		return host.Wrap(errNotCall)
	case r.replied:
		return host.Wrap(errReplied)
	case memh.Closed(data): // the caller is still owed an answer
		return host.Wrap(memh.ErrRegionClosed)
	}
	err := r.answer(nil, data)
	r.replied = !errors.Is(err, memh.ErrRegionClosed) // its Close may have begun since
	return err
}

func (r *Request) answer(fault *wire.Fault, data []byte) error {
	r.replied = true
	r.refusePayload(wire.Done, "")
	return r.peer.Host.Reply(r.number, fault, data)
}

// serve runs the handler, and contains whatever it does.
func (r *Request) serve() {
	p := r.peer
	var fault *wire.Fault
	started := p.server.Timer.Start()
	defer func() {
		if reason := recover(); !r.returned {
			p.requests.Log.Error("handler panicked", "handler", r.handler, "panic", reason, "stack", string(debug.Stack()))
			fault = new(p.Host.FaultOf(ErrPanicked))
		}
		r.conclude(fault)
		p.server.Timer.Stop(started, r.handler)
	}()
	var err error
	switch {
	case r.Body == nil: // a correct peer asks first
		started = 0 // its ids must not become labels
		err = NoHandlerError(r.handler)
	case r.IsCall():
		err = r.Body.Run(&r.ctx)
	default:
		err = r.Body.Run(p.server.ctx)
	}
	if err != nil {
		fault = new(p.Host.FaultOf(err)) // which runs the program's code too
	}
	r.returned, r.failed = true, err != nil
}

// NoHandlerError is the error of a request for an id that has no handler.
func NoHandlerError(id uint32) error { return fmt.Errorf("%w for id %d", hwio.ErrNoHandler, id) }

// conclude gives the sender what the handler still owes it, and frees the request.
// Fault is nil if the handler succeeded.
func (r *Request) conclude(fault *wire.Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.IsCall() && !r.replied:
		_ = r.answer(fault, nil) // it fails only if the endpoint has ended, which the caller sees
	case fault == nil:
		r.refusePayload(wire.Done, "")
	case r.awaiting != nil:
		r.refusePayload(wire.Declined, fault.Text)
	default:
		r.peer.requests.Log.Warn("handler failed, too late to tell the sender", "handler", r.handler, "error", fault.Text)
	}
	if r.whole != nil {
		r.whole.Uncharge()
		r.whole.Recycle()
	}
	r.over, r.whole = true, nil
	r.ctx.Cancel(context.Canceled)
}
