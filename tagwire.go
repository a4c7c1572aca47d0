// Package tagwire moves tagged messages, active messages and remote memory
// between processes, over shared memory, TCP and RDMA.
//
// A process makes one [Worker], and listens or dials. Each connection is an
// [Endpoint]. Operations block under a context, or return a [Future]; messages
// can also be read from a channel ([Inbox]) or an iterator. No user code drives
// progress, and every method is safe from any goroutine.
//
//	w, err := tagwire.NewWorker()
//	ep, err := w.Dial(ctx, "127.0.0.1:7000")
//	err = ep.Send(ctx, 7, []byte("hello"))
//	info, err := ep.Recv(ctx, tagwire.Exact(8), buf)
//
// # Where things are
//
// [Worker] and [Endpoint] show their main calls: tagged messages, calls to a [Handler],
// a peer's [Region] of memory, and each [Stream]. The functions named With are the options
// of [NewWorker], and the variables named Err are for [errors.Is].
//
// The types here are aliases, so their methods are documented where they are declared:
//
//	go doc github.com/tagwire/tagwire/worker.Worker
//	go doc github.com/tagwire/tagwire/worker.Listener
//	go doc github.com/tagwire/tagwire/endpoint.Endpoint.Recv
//	go doc github.com/tagwire/tagwire/endpoint.Request
//	go doc github.com/tagwire/tagwire/memh.Region
//	go doc github.com/tagwire/tagwire/actors.Future
//
// RDMA and CUDA are switched on by importing hwio/verbs and hwio/cuda for their side effects.
package tagwire

import (
	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/worker"
)

// NewWorker starts a worker. Its defaults come from the TAGWIRE_* environment
// variables, and the options override those. The caller must close it.
func NewWorker(opts ...Option) (*Worker, error) {
	cfg, err := configure(opts)
	if err != nil {
		return nil, err
	}
	return worker.New(cfg)
}

// Exact matches one tag.
func Exact(tag uint64) Match { return proto.Exact(tag) }

// Any matches every tag.
func Any() Match { return proto.Any() }

// WaitAll waits for every future, even after one fails, so that every buffer has
// been given back. It returns the first error in the order given.
func WaitAll[T any](futures ...Future[T]) error { return actors.WaitAll(futures...) }

// WaitAny waits until one of the futures has resolved, and returns the lowest
// index of those that have. The others go on. Given none, it returns -1.
func WaitAny[T any](futures ...Future[T]) int { return actors.WaitAny(futures...) }

// WaitForListener makes Dial retry, until its context ends, while nothing listens
// at the address.
func WaitForListener() DialOption { return worker.WaitForListener() }

// Via gives Dial further addresses of the same worker, for further TCP lanes.
// Without it, every lane goes to the dialled address.
func Via(addrs ...string) DialOption { return worker.Via(addrs...) }

// Admit has f decide who gets in at a listener. If f returns an error, the peer's
// Dial fails with a [RejectedError] that has its text.
func Admit(f func(Peer) error) ListenOption { return worker.Admit(f) }

// Private is an option of Dial and Listen. It makes endpoints that a library can use on the
// program's worker without either seeing the other's traffic. The worker's receives,
// probes, discards, handlers and Endpoints pass over a private endpoint, and nothing that
// they leave waiting holds it up. It is used through its own receives, and the handlers
// that its SetHandlers gives it.
//
// A dialler's choice holds at both ends, even on a plain listener. A listener's holds at
// its own end.
func Private() DialOrListenOption { return worker.Private() }

// ReportEnds makes a worker's Inbox or Messages add, after each peer's last
// message, one with no data whose Err says why the peer ended. Of the peers that
// ended before it started, it reports only those with messages still unread.
func ReportEnds() InboxOption { return endpoint.ReportEnds() }
