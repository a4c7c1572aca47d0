package endpoint

import (
	"context"
	"log/slog"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto"
)

// errand is a message that knows what to do under the endpoint's turn.
type errand interface{ run() }

// endpointActor is an Endpoint as its CQ and its lanes see it.
type endpointActor Endpoint

func (a *endpointActor) Receive(ctx actor.Context) {
	e := (*Endpoint)(a)
	switch m := ctx.Message().(type) {
	// From callers.
	case *sendOp:
		e.start(m, false)
	case cancelSend:
		e.cancelSend(m)
	case errand:
		m.run()
	case question:
		m.Undelivered()
	case closeSend:
		e.closeSend()
	case shutdown:
		e.shutdown(m.timeout)
	case abort:
		e.abort(m.cause)

	// From a matcher.
	case matched:
		e.beginReceiving(m.inbound)
	case refusal:
		e.refuse(m.inbound, m.status, m.reason)
	case regrant:
		e.regrant(m.origin)

	// From lanes.
	case lane.Note:
		m.Open()
	case lane.Idle:
		e.economize(m.Lane)
	case lane.Broken:
		e.laneBroken(m.Lane, m.Err)
	case *actor.Terminated:
		e.life.lanes--

	case *actor.Started:
		e.started()
	case *actors.Crashed:
		e.log.Error("endpoint crashed", "error", m.Err, "stack", m.Stack)
		e.lose(m.Err)
	}
	if e.life.closing() {
		e.advanceClose()
	}
}

// Frame handles a frame from any lane.
func (a *endpointActor) Frame(_ *lane.Lane, h hwio.Header, payload []byte) {
	e := (*Endpoint)(a)
	if e.life.deaf {
		return
	}
	var err error
	if h.Kind == proto.KindEager {
		err = e.onEager(h, payload)
	} else {
		err = e.onControl(h, payload)
	}
	if err != nil {
		e.life.deaf = true
		e.lose(err)
	}
	if e.life.closing() {
		e.advanceClose()
	}
}

func (e *Endpoint) onControl(h hwio.Header, payload []byte) error {
	switch h.Kind {
	case proto.KindRTS:
		return e.onRTS(h, payload)
	case proto.KindRTR:
		return e.onRTR(h, payload)
	case proto.KindATP:
		return e.onATP(h)
	case proto.KindATS:
		return e.onATS(h, payload)
	case proto.KindWithdraw:
		return e.onWithdraw(h, payload)
	case proto.KindCredit, proto.KindWant:
		return e.onSenderCredit(h)
	case proto.KindStarved, proto.KindReturn:
		return e.onReceiverCredit(h)
	case proto.KindQuery, proto.KindKnown, proto.KindCancel:
		return e.onRequestControl(h)
	case proto.KindOpen, proto.KindOpened, proto.KindBytes, proto.KindWindow, proto.KindEnd, proto.KindNoStreams:
		return e.onStream(h, payload)
	case proto.KindFin:
		e.onFin()
	case proto.KindClosing:
		e.onClosing(h.A)
	case proto.KindBye:
		return e.onBye()
	default:
		if proto.IsRemoteMemory(h.Kind) {
			return e.onRemoteMemory(h, payload)
		}
		return proto.Violation("unknown frame of kind %d", h.Kind)
	}
	return nil
}

// post queues a packet on the lane that keeps order. Once the endpoint has
// ended there is nobody to hear it.
func (e *Endpoint) post(p *lane.Packet) {
	if e.life.ended == nil {
		e.lanes[0].Post(p)
	}
}

func (e *Endpoint) postFrame(f hwio.Frame) { e.post(&lane.Packet{Frame: f}) }

// postSignal posts a frame that is only a header.
func (e *Endpoint) postSignal(kind uint8, space proto.Space, value uint64) {
	e.postFrame(hwio.Frame{Header: hwio.Header{Kind: kind, Code: uint16(space), A: value}})
}

// trace logs a stage of a transfer that is the endpoint's own, beside those of
// its lanes.
func (e *Endpoint) trace(stage string, transfer uint64, bytes int) {
	if e.log.Enabled(context.Background(), slog.LevelDebug) {
		e.log.Debug("stage", "stage", stage, "transfer", transfer, "bytes", bytes)
	}
}
