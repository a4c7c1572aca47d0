package endpoint

import (
	"context"
	"fmt"
	"time"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/rpc"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto/wire"
)

// SendActive sends an active message to the peer's handler for id. The header, of
// up to 16 KiB, reaches the handler before a large payload moves. It borrows data
// until it returns, and copies header.
//
// As with Send, a small message is done once it has left the process. A large one
// waits for its handler to take it, or to decline it with a [DeclinedError]. An id
// with no handler gives ErrNoHandler at any size. If SendActive reports that ctx
// ended, no handler gets the payload.
func (e *Endpoint) SendActive(ctx context.Context, id uint32, header, data []byte) error {
	return e.await(ctx, e.activeOp(id, header, data))
}

// SendActiveAsync starts a SendActive, and borrows data until the future resolves.
// It blocks and batches as SendAsync does.
func (e *Endpoint) SendActiveAsync(ctx context.Context, id uint32, header, data []byte) actors.Future[Info] {
	return e.async(ctx, e.activeOp(id, header, data))
}

func (e *Endpoint) activeOp(id uint32, header, data []byte) *sendOp {
	op := e.sliceOp(wire.NoCall, data)
	op.address(id, 0, header)
	return op
}

// address makes op a request.
func (op *sendOp) address(handler uint32, timeout time.Duration, header []byte) {
	op.space, op.handler = wire.Requests, handler
	if len(header) > wire.MaxHeader {
		op.cause = op.ep.wrap(fmt.Errorf("%w: a header of %d bytes; the limit is %d", hwio.ErrTooLarge, len(header), wire.MaxHeader))
		return
	}
	var hold memh.HostRef
	if !op.ep.memory.HoldHost(&hold, header) {
		op.cause = op.ep.wrap(op.ep.memory.NotHostError(header))
		return
	}
	op.meta = wire.Request{Handler: handler, Timeout: timeout, Header: header}.Append(op.shortMeta[:0])
	hold.Release()
}

// mustAsk reports whether op has to wait for a KindKnown.
func (e *Endpoint) mustAsk(op *sendOp) bool {
	return op.space == wire.Requests && !e.calls.Knows(op.handler, e.queues[wire.Requests].started)
}

// onKnown lets the requests for a handler go, or fails those that waited for it in vain.
func (e *Endpoint) onKnown(h hwio.Header) error {
	query, exists, err := e.calls.OnKnown(h)
	if err != nil {
		return err
	}
	q := &e.queues[wire.Requests]
	for !exists && q.waiting.Len() > 0 {
		if op := q.waiting.Front().Item; op.handler != query.Handler || op.number > query.UpTo {
			break
		}
		e.finishSend(q.waiting.Pop(), e.wrap(rpc.NoHandlerError(query.Handler)))
	}
	e.pump(q)
	return nil
}
