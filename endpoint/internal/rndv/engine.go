// Package rndv is one endpoint's rendezvous: how the payload of an announced message moves,
// from both ends.
//
// The sender's [Send] (1) announces the message with an RTS. The receiver's [Recv] (2) waits
// for the matcher, and then (3) gets the payload itself, or asks for it part by part with
// RTRs, which the sender's lanes put. (4) An ATS, or the last ATP, ends it.
package rndv

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/endpoint/internal/route"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/config"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// Host is the endpoint, as its rendezvous see it. It is called under the turn.
type Host interface {
	// Wrap names the peer in err.
	Wrap(err error) error
	// Post queues a packet on the lane that keeps order.
	Post(p *lane.Packet)
	// MayHold reports whether that lane could still be using p.
	MayHold(p *lane.Packet) bool
	// Readers returns up to n lanes for copying a loan.
	Readers(n int) []*lane.Lane
	// Unannounced frees a send's place under the peer's limit on announcements.
	Unannounced(space wire.Space, weight int)
	// RefusalError returns the error of a send that the peer dropped, declined, or found
	// too large.
	RefusalError(space wire.Space, outcome wire.Outcome) error
	// OnLargeReply hands an announced reply to its call. Its error is a violation.
	OnLargeReply(r *Recv) error
	// Aborting reports whether an abort is on its way.
	Aborting() bool
	// BudgetStalled says that the peer waits for that share of the budget.
	BudgetStalled(share string)
	// AwaitsPeer is rma.Engine.AwaitsPeer, since one watch covers both.
	AwaitsPeer() (answered uint64, awaitsPeer bool)
	// Lose ends the endpoint.
	Lose(cause error)
}

// Wiring is what an [Engine] has of its endpoint and its worker.
type Wiring struct {
	Host        Host
	Ref         *actors.Ref // the endpoint's actor, which passes on each Message
	Config      *config.Config
	Log         *slog.Logger
	Routes      *route.Routes
	Lanes       *lane.Shared
	Peers       *[wire.Spaces]match.Peer
	Copier      *lane.Copier
	BounceQuota *semaphore.Weighted // the worker's, of MaxWorkerBounces

	FailoverWindow time.Duration // 0 unless failover is on
}

// Engine is a part of its endpoint's actor. Its methods belong to that turn.
type Engine struct {
	Wiring // never changes

	// Sent and Received count the messages that have succeeded, by scheme.
	Sent, Received [proto.Fragments + 1]match.Traffic

	sends              map[uint64]*Send
	recvs              map[uint64]*Recv
	lastSend, lastRecv uint64        // the ids of the latest RTS each way
	bounces            int           // staging buffers held for incoming parts
	ended              error         // what transfers fail with, once the endpoint has ended
	shares             []proto.Share // of the put that is starting
	early              earlyPuts
	stall              stallWatch
	paces              paceWatch
	shared             *sharedBuffers // nil until it is needed
}

// Message is a message of the engine's to itself, by way of its endpoint's actor.
type Message interface{ rndvMessage() }

func (bufferReady) rndvMessage()       {}
func (checkPace) rndvMessage()         {}
func (checkStall) rndvMessage()        {}
func (withdrawalOverdue) rndvMessage() {}

// OnMessage handles a Message.
func (e *Engine) OnMessage(message Message) {
	switch m := message.(type) {
	case bufferReady:
		e.onBufferReady(m)
	case checkPace:
		e.checkPace()
	case checkStall:
		e.checkStall()
	case ipcMessage:
		m.Handle()
	case withdrawalOverdue:
		m.send.giveUpWaiting()
	}
}

// OnFrame handles an RTS, RTR, ATP, ATS, withdrawal or unsharing. Its error is a violation.
// It reports whether the poll should go on: not if early data may come next, whose receive
// needs a moment to be posted or started.
func (e *Engine) OnFrame(h hwio.Header, payload []byte) (more bool, err error) {
	switch h.Kind {
	case wire.KindRTS:
		err = e.onRTS(h, payload)
		r := e.recvs[e.lastRecv]
		return r == nil || !worthEarly(r.Size) || !r.IsMatched(), err
	case wire.KindATP:
		return !worthEarly(int(h.B)), e.onATP(h)
	case wire.KindRTR:
		err = e.onRTR(h, payload)
	case wire.KindATS:
		err = e.onATS(h, payload)
	case wire.KindUnshare:
		err = e.sharing().imports.OnUnshare(h.A)
	case wire.KindUnshared:
		err = e.sharing().exports.OnUnshared(h.A)
	default:
		err = e.onWithdraw(h, payload)
	}
	return true, err
}

// Receiving reports whether a message of the peer's is announced and not over.
func (e *Engine) Receiving() bool { return len(e.recvs) > 0 }

// Busy reports whether a message in either direction is.
func (e *Engine) Busy() bool { return len(e.sends) > 0 || len(e.recvs) > 0 }

// DropUnmatched refuses the tagged messages that no receive has.
func (e *Engine) DropUnmatched() {
	for _, r := range oldestFirst(e.recvs) {
		if r.Peer().Space == wire.Tags && !r.IsMatched() {
			r.Refuse(wire.Dropped, "")
		}
	}
}

// End starts nothing more, and has what is left fail with err. Sweep follows.
func (e *Engine) End(err error) {
	e.ended = err
	if e.shared != nil {
		e.shared.exports.End()
	}
	for _, stop := range []func() bool{e.stall.stop, e.paces.stop} {
		if stop != nil {
			stop()
		}
	}
}

// Sweep fails what is left, once the lanes have stopped. Copies that the copy lane has
// keep the engine Busy a little longer.
func (e *Engine) Sweep() {
	for _, s := range oldestFirst(e.sends) {
		s.abandon(e.ended)
	}
	for _, r := range oldestFirst(e.recvs) {
		r.interrupt(e.ended)
	}
}

// oldestFirst lists transfers so that they end in a repeatable order.
func oldestFirst[T any](transfers map[uint64]T) []T {
	list := make([]T, 0, len(transfers))
	for _, id := range slices.Sorted(maps.Keys(transfers)) {
		list = append(list, transfers[id])
	}
	return list
}

// checkEnded checks the id in a frame about a transfer that is not under way. It
// may have just ended on this side, but cannot be past the latest.
func checkEnded(transfer, latest uint64) error {
	if transfer > latest {
		return wire.Violation("a frame about transfer %d, which was never announced", transfer)
	}
	return nil
}

// rdmaStep returns how much of a message a lane may move by RDMA at a time, or 0
// for any amount. A device that fails does not say how far it got.
func (e *Engine) rdmaStep() int {
	if e.FailoverWindow == 0 {
		return 0
	}
	return e.Config.FailoverStep
}

func (e *Engine) postOutcome(kind uint8, o wire.Outcome) {
	e.Host.Post(&lane.Packet{Frame: o.Frame(kind)})
}

func (e *Engine) failedError(cause error) error {
	return e.Host.Wrap(fmt.Errorf("transfer failed: %w", cause))
}

// trace logs a stage of a transfer that is the endpoint's own, beside those of its lanes.
func (e *Engine) trace(stage string, transfer uint64, bytes int) {
	if e.Log.Enabled(context.Background(), slog.LevelDebug) {
		e.Log.Debug("stage", "stage", stage, "transfer", transfer, "bytes", bytes)
	}
}
