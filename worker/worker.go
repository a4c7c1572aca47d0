// Package worker is the actor at the top of the tree. It listens and dials, owns
// the match queues and the memory that its endpoints share, and ends them when it
// closes. Package tagwire has an alias for each type that programs use.
package worker

import (
	"context"
	"fmt"
	"math/bits"
	"runtime"

	"go.opentelemetry.io/otel/metric"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/config"
	"github.com/tagwire/tagwire/internal/connect"
	"github.com/tagwire/tagwire/memh"
)

// Worker is a process's presence among its peers, from tagwire.NewWorker. Every method is
// safe from any goroutine.
//
//   - Connections: [Worker.Dial], [Worker.Listen] and [Worker.Client].
//   - Messages from any peer: [Worker.Recv], [Worker.RecvMessage], [Worker.Messages] and
//     [Worker.Inbox]. Sends are methods of [endpoint.Endpoint].
//   - Calls: [Worker.Handle].
//   - Memory that peers can reach: [Worker.Alloc] and [Worker.Register].
//   - Streams: [Worker.DialStream] and [Worker.ListenStreams].
//   - The end: [Worker.Close], [Worker.Shutdown] and [Worker.Abort].
type Worker struct {
	receiver endpoint.Receiver

	// These never change.
	cfg       *config.Config
	connector *connect.Connector
	pool      *actors.Pool
	ref       *actors.Ref
	memory    *memh.Table
	shared    *endpoint.Shared

	metrics metric.Registration // nil without a meter provider

	listeners  listeners
	served     served
	dialled    streamDials
	closeState closeState
	children   children // the worker's turn owns this
}

var errClosed = fmt.Errorf("tagwire: worker %w", hwio.ErrClosed)

// New starts a worker. It is exported only for package tagwire: programs call NewWorker there.
func New(cfg *config.Config) (*Worker, error) {
	if bits.UintSize < 64 { // Proto.Actor's registry panics there
		return nil, fmt.Errorf("tagwire: %w: %s is not a 64-bit architecture", hwio.ErrUnsupported, runtime.GOARCH)
	}
	connector, err := connect.New(cfg)
	if err != nil {
		return nil, err
	}
	w := &Worker{cfg: cfg, connector: connector}
	w.pool, err = actors.NewPool(actors.PoolOptions{Name: cfg.Name, CQs: cfg.CQs, Dedicated: cfg.Dedicated, BusyPoll: cfg.BusyPoll})
	if err == nil {
		if w.ref, err = w.pool.Shared(); err != nil {
			w.pool.Close()
		}
	}
	if err != nil {
		_ = connector.Close() // err is the one to report
		return nil, fmt.Errorf("tagwire: %w", err)
	}
	w.memory = memh.NewTable(connector.Domains())
	w.shared = endpoint.NewShared(cfg, w.pool, w.ref, w.memory)
	w.receiver = w.shared.Receiver()
	w.children.live = make(map[*endpoint.Endpoint]int)
	w.closeState.stopped, w.closeState.done = make(chan struct{}), make(chan struct{})
	w.closeState.patience, w.closeState.giveUp = context.WithCancelCause(context.Background())
	w.ref.Spawn(nil, (*workerActor)(w))
	if err := w.startMetrics(); err != nil {
		_ = w.Close() // err is the one to report
		return nil, fmt.Errorf("tagwire: WithMeterProvider: %w", err)
	}
	return w, nil
}

// ID returns the identity that peers see.
func (w *Worker) ID() hwio.ID { return w.connector.Identity() }

// Name returns the name that peers see.
func (w *Worker) Name() string { return w.cfg.Name }

// Alloc returns a region of n zero bytes that peers on this host can map. A send
// from any part of it takes one fast copy. Access is what its key grants.
func (w *Worker) Alloc(n int, access hwio.Access) (*memh.Region, error) {
	w.pollFor(access)
	r, err := w.memory.Alloc(n, access)
	return r, err
}

// Register makes a region of buf, which may be memory of any kind, and borrows
// it until the region is closed. Access is what its key grants.
func (w *Worker) Register(buf []byte, access hwio.Access) (*memh.Region, error) {
	w.pollFor(access)
	r, err := w.memory.Register(buf, access)
	return r, err
}

// pollFor prepares for peers that use a region while the program computes.
func (w *Worker) pollFor(access hwio.Access) {
	if access != hwio.Local {
		w.pool.Group().Attend()
	}
}

// Handle makes h the handler of the active messages and calls for id, from every
// accepted endpoint that is not private, until the worker closes. An id can be given a
// handler only once.
func (w *Worker) Handle(id uint32, h endpoint.Handler) error { return w.shared.Handle(id, h) }
