package endpoint

import (
	"context"
	"fmt"
	"time"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/endpoint/internal/rpc"
	"github.com/tagwire/tagwire/proto/wire"
)

// Call sends a request to the peer's handler for id, as SendActive does, and waits
// for the reply, which it allocates and the caller keeps. A reply over the
// worker's maximum gives ErrTooLarge, and a handler's error a [CallError].
//
// The handler's context has the deadline of ctx, and ends when ctx does. Call then
// returns at once. The handler may have run even so; its
// reply is dropped. After ErrRetry or ErrNoHandler it has not.
func (e *Endpoint) Call(ctx context.Context, id uint32, header, data []byte) ([]byte, error) {
	c := e.newCall(ctx, id, header, data)
	c.Allocates = true
	_, reply, err := c.await(ctx)
	return reply.data, err
}

// CallMessage is Call with the reply in a buffer that [Message.Release] gives back, so that
// replies of any size leave no garbage. The message has no tag.
func (e *Endpoint) CallMessage(ctx context.Context, id uint32, header, data []byte) (Message, error) {
	c := e.newCall(ctx, id, header, data)
	c.Allocates, c.Pooled = true, true
	_, reply, err := c.await(ctx)
	if err != nil {
		return Message{}, err
	}
	return newMessage(0, &e.peers[wire.Replies], reply.buffer), nil
}

// CallAsync starts a Call, and borrows data until the future resolves. It blocks
// and batches as SendAsync does, and is pending until its reply.
func (e *Endpoint) CallAsync(ctx context.Context, id uint32, header, data []byte) actors.Future[[]byte] {
	if err := e.awaitRoom(ctx); err != nil {
		return failed[[]byte](err)
	}
	c := e.newCall(ctx, id, header, data)
	c.Allocates, c.yieldsReply = true, true
	return launch(ctx, c, &c.reply)
}

// CallInto is Call with the reply in buf, which it borrows until it returns. A
// longer reply gives ErrTruncated. Info.Len is the reply's true length.
func (e *Endpoint) CallInto(ctx context.Context, id uint32, header, data, buf []byte) (Info, error) {
	c := e.newCall(ctx, id, header, data)
	e.memory.HoldInto(&c.Target.BufferRef, buf)
	info, _, err := c.await(ctx)
	return info, err
}

// CallIntoAsync starts a CallInto, and borrows data and buf until the future
// resolves. It blocks only when CallAsync would.
func (e *Endpoint) CallIntoAsync(ctx context.Context, id uint32, header, data, buf []byte) actors.Future[Info] {
	if err := e.awaitRoom(ctx); err != nil {
		return failed[Info](err)
	}
	c := e.newCall(ctx, id, header, data)
	e.memory.HoldInto(&c.Target.BufferRef, buf)
	return launch(ctx, c, &c.info)
}

// CallError is the error of a call whose handler failed. A handler that returns
// one, or wraps one, chooses the code. Any other error has a code below.
type CallError struct {
	// Code is the application's own, if it is positive.
	Code int32
	// Message is the handler's text. A caller gets at most 512 bytes of it.
	Message string
}

// The codes that the library gives to a [CallError].
const (
	CodeUnknown  = 0  // the handler's error had no code
	CodePanic    = -1 // the handler panicked
	CodeDeadline = -2 // the handler returned context.DeadlineExceeded
)

// Error quotes the message.
func (e *CallError) Error() string {
	return fmt.Sprintf("handler failed with code %d: %q", e.Code, e.Message)
}

// Is makes CodeDeadline match context.DeadlineExceeded, so that it does not matter
// which side's timer fires first.
func (e *CallError) Is(target error) bool {
	return e.Code == CodeDeadline && target == context.DeadlineExceeded
}

// callOp is a call, with its request and its future. The request takes it to the endpoint,
// whose turn owns it from then on.
type callOp struct {
	request sendOp // whose tag is the call's number, and whose ep never changes
	callState
}

type callState struct {
	rpc.Call
	started rpc.StartTime

	async       bool // nobody waits to recycle it
	yieldsReply bool // the future is reply's, and not info's
	info        actors.Promise[Info]
	reply       actors.Promise[[]byte]
	data        []byte // the reply, for a blocking caller
}

// allocatedReply is a reply that went to no buffer of the caller's.
type allocatedReply struct {
	data   []byte
	buffer *match.Buffer // see rpc.Call.Buffer
}

func (e *Endpoint) newCall(ctx context.Context, id uint32, header, data []byte) *callOp {
	var timeout time.Duration
	if deadline, ok := ctx.Deadline(); ok {
		timeout = max(time.Until(deadline), 1)
	}
	c, ok := e.spareCalls.Get().(*callOp)
	if !ok {
		c = &callOp{request: sendOp{ep: e}}
	}
	op := &c.request
	op.call, c.Owner, c.started = c, c, e.shared.callTimer.Start()
	e.memory.HoldInto(&op.source.BufferRef, data)
	op.address(id, timeout, header)
	if err := ctx.Err(); err != nil {
		op.cause = e.wrap(err)
	}
	e.pending.Add(1)
	return c
}

// launch starts an async call, whose future is that of promise.
func launch[T any](ctx context.Context, c *callOp, promise *actors.Promise[T]) actors.Future[T] {
	e, f := c.request.ep, actors.NewFuture[T]()
	c.async = true
	promise.Bind(f, e.group, c)
	promise.Watch(ctx, &e.watcher)
	e.submit(&c.request, true)
	return f
}

func (c *callOp) await(ctx context.Context) (Info, allocatedReply, error) {
	e, f := c.request.ep, blocking.Get()
	c.info.Bind(f, e.group, c)
	e.submit(&c.request, false)
	info, err := blocking.Await(ctx, f)
	reply := allocatedReply{c.data, c.Buffer}
	c.recycle(err)
	return info, reply, err
}

// recycle follows the call's result. After a cancellation, a lane may still look at the request.
func (c *callOp) recycle(err error) {
	if op := &c.request; err == nil && op.cause == nil {
		op.sendState, c.callState = sendState{}, callState{}
		op.ep.spareCalls.Put(c)
	}
}

// Resolved implements rpc.Owner.
func (c *callOp) Resolved(size int, data []byte, err error) {
	e, async := c.request.ep, c.async
	e.counters.calls.count(err)
	e.shared.callTimer.Stop(c.started, c.request.handler)
	c.request.source.Release()
	if c.data = data; c.yieldsReply {
		c.reply.Resolve(data, err)
	} else {
		c.info.Resolve(Info{Len: size, From: e}, err) // its waiter may now reuse c
	}
	if async {
		c.recycle(err)
	}
	e.retire()
}

type cancelCall struct {
	call   *callOp
	ticket actors.Ticket
	cause  error
}

// Cancel implements actors.Canceler.
func (c *callOp) Cancel(t actors.Ticket, cause error) { c.request.ep.ref.Tell(cancelCall{c, t, cause}) }

func (e *Endpoint) cancelCall(m cancelCall) {
	c, op := m.call, &m.call.request
	switch {
	case !c.info.Holds(m.ticket) && !c.reply.Holds(m.ticket):
	case op.tag == wire.NoCall: // its context ended while it was on its way here
		op.cause = e.wrap(m.cause)
	default:
		sending := c.Sending()
		if c.Call.Cancel(e.explainSend(op, m.cause)); sending {
			e.withdraw(op, m.cause)
		}
	}
}
