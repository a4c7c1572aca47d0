package grpcwire

import (
	"math"
	"time"
)

const (
	// The default limits on a message, in bytes, are gRPC's.
	defaultMaxRecv = 4 << 20
	defaultMaxSend = math.MaxInt32

	// maxMetadata bounds, in bytes, a request's metadata, a header, or a status with its
	// trailer. More fails the RPC with Internal.
	maxMetadata = 4 << 20

	// maxCalls bounds a connection's unary RPCs that travel as calls. Further ones take
	// streams, since by default a worker runs 128 handlers for a peer, and RPCs may wait
	// for each other.
	maxCalls = 112
	// maxServedCalls is the server's own bound, which also counts the handlers that have
	// outlasted their callers. The worker's other handlers send further calls to streams.
	maxServedCalls = 120
	// All of a server's running calls may count for one part in heldShare of the worker's memory
	// budget, which is half of the handlers' share. Further ones take streams too, since with that
	// share spent, RPCs would wait for others to return.
	heldShare = 16
	// handlerCost is what a call counts there, beside its request.
	handlerCost = 16 << 10

	// maxBorrowed is the largest request, in bytes, that stays in a buffer of the worker's
	// while its handler runs. Larger ones would soon spend the worker's memory budget, and
	// hold up every other large message until their handlers returned.
	maxBorrowed = 64 << 10
	// maxArriving bounds one client's larger requests that have a buffer but have yet to
	// fill it. Further ones wait.
	maxArriving = 8

	// maxInHeap is the largest message, in bytes, that is not worth a region.
	maxInHeap = 256 << 10
	// maxRegions bounds the regions of one side of a connection, each of which holds one
	// large message at a time. Further messages go from ordinary memory.
	maxRegions = 4
	// regionIdleTime is how long they outlast the latest large message, up to twice over.
	regionIdleTime = time.Second

	// maxAttempts bounds the connections that may refuse one RPC unseen, after which it
	// fails with Unavailable.
	maxAttempts = 5

	// helloTimeout is how long a listener may take to show that a Server is behind it.
	// It is gRPC's time-out for connecting.
	helloTimeout = 20 * time.Second
	// closeGrace is how long a client's Close waits for a server to answer its goodbye.
	closeGrace = 100 * time.Millisecond

	// maxQueued is the bytes that a stream may have waiting for its peer's window before
	// SendMsg waits too. The message that crosses it may be of any size.
	maxQueued = 128 << 10
)
