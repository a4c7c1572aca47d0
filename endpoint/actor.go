package endpoint

import (
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/failover"
	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/endpoint/internal/rma"
	"github.com/tagwire/tagwire/endpoint/internal/rndv"
	"github.com/tagwire/tagwire/endpoint/internal/rpc"
	"github.com/tagwire/tagwire/endpoint/internal/stream"
	"github.com/tagwire/tagwire/internal/journal"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto/wire"
)

// endpointActor is an Endpoint as its CQ and its lanes see it.
type endpointActor Endpoint

func (a *endpointActor) Receive(ctx actor.Context) {
	e := (*Endpoint)(a)
	switch m := ctx.Message().(type) {
	// From callers.
	case *sendOp:
		e.start(m, withTurn)
	case cancelSend:
		e.cancelSend(m)
	case cancelCall:
		e.cancelCall(m)
	case syncCall:
		e.onSyncCall(m)
	case accepted:
		e.onAccept()
	case declareStreamsOnly:
		e.postSignal(wire.KindStreamsOnly, 0, 0)
	case closeSend:
		e.closeSend()
	case drain:
		e.drain()
	case shutdown:
		e.shutdown(m.timeout)
	case forceClose:
		e.endByForce(m.cause)
	case abort:
		e.abort(m)

	// From a matcher, and from the server of handlers.
	case match.Matched:
		e.rendezvous.OnMatched(m)
	case match.Refused:
		e.rendezvous.OnRefused(m)
	case match.Regrant:
		m.Peer.Regrant()
	case match.Oversized:
		if m.Log(); m.Abort {
			e.abort(e.newAbort(m.Cause, true))
		}
	case rpc.MayAnswer:
		e.handlers.AnswerQuery()
	case rpc.Stalled:
		e.noteBudgetStall("handlers")
	case rpc.CallEnded, checkClose:
		// The close may now be able to go on, below.

	// From timers.
	case retryBudget:
		e.retryBudget()
	case streamsOverdue:
		e.onStreamsOverdue()
	case abortGraceOver:
		e.endIfAborted()

	// From lanes.
	case *lane.Forwarded:
		a.Frame(m.Header, m.Payload)
		m.Free()
	case *lane.Sent:
		m.Sender.Returned(true)
	case *lane.Unsent:
		m.Sender.Returned(false)
	case lane.Done:
		m.Handle()
	case *lane.Copied:
		m.Owner.Copied(m.Err)
	case peerDrains:
		e.onPeerDrains()
	case lane.Idle:
		e.trimIdle(m.Lane)
	case lane.Broken:
		e.laneBroken(m.Lane, m.Err)
	case *actor.Terminated:
		e.closeState.lanes--

	// For its parts, each of which has a switch of its own.
	case rndv.Message:
		e.rendezvous.OnMessage(m)
	case rma.Message:
		e.remote.OnMessage(m)
	case stream.Message:
		e.streams.OnMessage(m)
	case failover.Message:
		e.failover.OnMessage(m)
	case journal.Event:
		e.failover.OnEvent(m)

	case *actor.Started:
		e.started()
	case *actors.Crashed:
		e.log.Error("endpoint crashed", "error", m.Err, "stack", m.Stack)
		e.lose(m.Err)
	}
	if e.closeState.closing() {
		e.advanceClose()
	}
}

// syncCall carries a message whose sender waits for it to be handled, which it is even
// after the endpoint's end.
type syncCall struct {
	endpoint *Endpoint
	message  any
	handled  chan struct{}
}

// The messages that go in a syncCall, with those of package stream. A query brings its
// answer back in its fields.
type (
	nothing         struct{}
	closeStateQuery struct{ state closeState }
	protocolsQuery  struct{ report []Protocols }
	statsQuery      struct {
		stats Stats
		lanes []*lane.Lane // that may still be running, and have their own counters
	}
)

func (e *Endpoint) callSync(message any) {
	c := syncCall{e, message, make(chan struct{})}
	e.ref.Tell(c)
	<-c.handled
}

func (e *Endpoint) onSyncCall(c syncCall) {
	defer close(c.handled)
	switch m := c.message.(type) {
	case nothing:
	case *closeStateQuery:
		m.state = e.closeState
	case *protocolsQuery:
		m.report = e.protocols()
	case *statsQuery:
		m.stats, m.lanes = e.ownStats(), slices.Clone(e.routes.Lanes)
	case stream.Message:
		e.streams.OnMessage(m)
	}
}

// Undelivered implements actors.Undeliverable.
func (c syncCall) Undelivered() { c.endpoint.onSyncCall(c) }
