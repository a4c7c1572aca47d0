package endpoint

import (
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/failover"
	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/endpoint/internal/rma"
	"github.com/tagwire/tagwire/endpoint/internal/rndv"
	"github.com/tagwire/tagwire/endpoint/internal/route"
	"github.com/tagwire/tagwire/endpoint/internal/rpc"
	"github.com/tagwire/tagwire/endpoint/internal/stream"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/config"
	"github.com/tagwire/tagwire/internal/connect"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto/wire"
)

// Endpoint is a connection to one peer, from a worker's Dial or a listener's Accept. Every
// method is safe from any goroutine.
//
//   - Tagged messages: [Endpoint.Send] and [Endpoint.Recv]. [Endpoint.RecvMessage],
//     [Endpoint.Messages] and [Endpoint.Inbox] need no size in advance.
//   - Calls: [Endpoint.Call] and [Endpoint.SendActive], to the peer's handlers.
//   - Remote memory: [Endpoint.Put], [Endpoint.Get] and [Endpoint.Atomic64].
//   - Streams: [Endpoint.OpenStream] and [Endpoint.Streams].
//   - The end: [Endpoint.Close], [Endpoint.Abort], [Endpoint.Done] and [Endpoint.Err].
//
// An operation blocks under its context, and most have an Async form that returns a future.
type Endpoint struct {
	receiver

	// These never change.
	shared      *Shared
	cfg         *config.Config
	memory      *memh.Table
	session     *connect.Session
	name        string // the peer, for errors
	log         *slog.Logger
	ref         *actors.Ref
	cq          *actors.CQ
	layout      []LaneInfo
	transferred func(bytes uint64) Info // the result of a put or a get

	// These say who owns their fields.
	peers      [wire.Spaces]match.Peer
	rendezvous rndv.Engine
	calls      rpc.Client
	handlers   rpc.Peer
	streams    stream.Set
	remote     rma.Engine

	streamsOnly  streamsOnly
	listener     atomic.Pointer[ListenerState] // nil if this side dialled
	peerAccepted atomic.Bool
	exchange     atomic.Pointer[inboxSink] // that counts the sends, if any does
	abortError   atomic.Pointer[error]     // of this side's first abort

	pending    atomic.Int32  // sends that have not resolved
	aborting   atomic.Bool   // an abort is on its way, so no goodbye may leave
	refusing   atomic.Bool   // it has ended, is closing, or has refused a send; set before that fails anything
	room       chan struct{} // signalled when pending falls below maxPending
	watcher    actors.Watcher
	spareOps   sync.Pool     // of *sendOp
	spareCalls sync.Pool     // of *callOp
	ready      chan struct{} // closed once the peer's endpoint has spoken
	done       chan struct{} // closed after closeState.result is final

	// The endpoint's turn owns the rest.
	lanes           lane.Shared
	routes          route.Routes
	queues          [wire.Spaces]sendQueue
	futures         actors.Slab[Info] // of async sends
	callersOp       *sendOp           // the one that the holder of the turn is starting for itself
	heard           bool              // ready is closed
	batches         bool              // lane 0 lets messages share a system call
	closeState      closeState
	stopBudgetRetry func() bool       // nil unless a retry is due
	failover        *failover.Manager // nil unless it is on
	counters        counters
}

// Info describes a message that was sent or received.
type Info struct {
	Tag  uint64
	Len  int       // of the whole payload, even if it was truncated
	From *Endpoint // the endpoint that it crossed
}

// LaneInfo describes one lane of an endpoint.
type LaneInfo struct {
	Transport string
	Device    string
	// Reader says that the lane has no connection of its own. It copies part of
	// each large message from shared memory, on another core.
	Reader bool
}

// Peer returns who is at the other end.
func (e *Endpoint) Peer() hwio.Peer { return e.session.Peer }

// LocalAddr returns this end of the socket on which the endpoint was opened,
// whichever transport it went on to use. Its host is an address that the peer's
// network reaches, and so a good one to listen on.
func (e *Endpoint) LocalAddr() net.Addr { return e.session.Local }

// Lanes describes the lanes that the endpoint connected. The first carries small
// messages, and large ones are spread over all.
func (e *Endpoint) Lanes() []LaneInfo { return slices.Clone(e.layout) }

// Refused lists the transports that the endpoint does not use, with the reasons.
func (e *Endpoint) Refused() []hwio.Refusal { return slices.Clone(e.session.Refused) }

// String names the peer.
func (e *Endpoint) String() string { return e.name }

// Private reports whether the endpoint is hidden from its worker's receives and
// handlers, as the option of that name asks.
func (e *Endpoint) Private() bool { return e.session.Private }
