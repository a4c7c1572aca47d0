package endpoint

import (
	"context"
	"errors"
	"fmt"

	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/endpoint/internal/rndv"
	"github.com/tagwire/tagwire/endpoint/internal/rpc"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto/wire"
)

// host is an Endpoint as packages match, rndv and rpc see it. Their Host interfaces
// describe its methods.
type host Endpoint

// endpointOf returns the endpoint that p is a part of.
func endpointOf(p *match.Peer) *Endpoint { return (*Endpoint)(p.Host.(*host)) }

func (h *host) Wrap(err error) error        { return (*Endpoint)(h).wrap(err) }
func (h *host) Post(p *lane.Packet)         { (*Endpoint)(h).post(p) }
func (h *host) PostWithNext(p *lane.Packet) { (*Endpoint)(h).postWithNext(p) }
func (h *host) MayHold(p *lane.Packet) bool { return h.routes.Lanes[0].MayHold(p) }
func (h *host) Violated(err error)          { (*Endpoint)(h).violated(err) }
func (h *host) Lose(cause error)            { (*Endpoint)(h).lose(cause) }
func (h *host) AwaitsAccept() bool          { return (*Endpoint)(h).awaitsAccept() }
func (h *host) AwaitBudget(share string)    { (*Endpoint)(h).awaitBudget(share) }
func (h *host) BudgetStalled(share string)  { (*Endpoint)(h).noteBudgetStall(share) }
func (h *host) Readers(n int) []*lane.Lane  { return (*Endpoint)(h).readers(n) }
func (h *host) Aborting() bool              { return h.aborting.Load() }
func (h *host) AwaitsPeer() (uint64, bool)  { return h.remote.AwaitsPeer() }

func (h *host) OnLargeReply(r *rndv.Recv) error { return h.calls.OnLargeReply(r) }

func (h *host) PrepareAbort(cause error) error {
	e := (*Endpoint)(h)
	return e.abortedError(e.newAbort(cause, true))
}

func (h *host) Unannounced(space wire.Space, weight int) {
	e, q := (*Endpoint)(h), &h.queues[space]
	if q.announced -= weight; q.stalled {
		e.pump(q)
	}
	e.lowerLimit(q)
}

func (h *host) RefusalError(space wire.Space, outcome wire.Outcome) error {
	e := (*Endpoint)(h)
	switch outcome.Status {
	case wire.Declined:
		return e.wrap(&DeclinedError{outcome.Reason})
	case wire.TooLarge:
		return e.wrap(refusedError{fmt.Errorf("message refused: %q", outcome.Reason)})
	default:
		e.refusing.Store(true) // a closing peer drops messages before it says Closing
		if space == wire.Requests {
			return e.retryError(hwio.ErrPeerClosed)
		}
		return e.wrap(hwio.ErrPeerClosed)
	}
}

func (h *host) Reply(call uint64, fault *wire.Fault, data []byte) error {
	e := (*Endpoint)(h)
	if fault == nil {
		return e.send(context.Background(), wire.Replies, wire.KindEager, uint16(wire.Replies), call, data)
	}
	op := e.sliceOp(call, data)
	op.space, op.meta = wire.Replies, fault.Append(nil)
	return e.await(context.Background(), op)
}

func (*host) FaultOf(err error) wire.Fault {
	if coded, ok := errors.AsType[*CallError](err); ok {
		return wire.Fault{Code: coded.Code, Text: coded.Message}
	}
	fault := wire.Fault{Code: CodeUnknown, Text: err.Error()}
	if errors.Is(err, rpc.ErrPanicked) {
		fault.Code = CodePanic
	} else if errors.Is(err, context.DeadlineExceeded) {
		fault.Code = CodeDeadline
	}
	return fault
}

func (*host) ErrorOf(fault wire.Fault) error { return &CallError{fault.Code, fault.Text} }
