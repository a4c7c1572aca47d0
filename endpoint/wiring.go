package endpoint

import (
	"cmp"
	"context"
	"runtime"

	"golang.org/x/sync/semaphore"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/crew"
	"github.com/tagwire/tagwire/internal/config"
	"github.com/tagwire/tagwire/internal/connect"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto"
)

// Worker is what the endpoints of one worker share. It is wiring between
// packages, which a program has no way to make or to get.
type Worker struct {
	cfg    *config.Config
	pool   *actors.Pool
	ref    *actors.Ref // the worker's actor
	memory *memh.Table

	matchers [proto.Spaces]matcher
	stages   *semaphore.Weighted // see maxWorkerStages
	crew     *crew.Crew          // copies through mappings
	windows  *semaphore.Weighted // see workerWindows
	server   server
}

// NewWorker returns the shared state for the worker whose actor is at ref.
func NewWorker(cfg *config.Config, pool *actors.Pool, ref *actors.Ref, memory *memh.Table) *Worker {
	w := &Worker{cfg: cfg, pool: pool, ref: ref, memory: memory, stages: semaphore.NewWeighted(maxWorkerStages)}
	w.crew = crew.New(min(cmp.Or(cfg.Lanes, defaultCopiers), runtime.GOMAXPROCS(0), runtime.NumCPU()))
	budget := proto.NewBudget(cfg.UnexpectedTotal, cfg.UnexpectedPerPeer)
	for i := range w.matchers {
		m := &w.matchers[i]
		m.memory, m.budget, m.maxMessage = memory, budget, cfg.MaxMessage
	}
	w.windows = semaphore.NewWeighted(workerWindows)
	w.server.init(&w.matchers[proto.Requests], pool.Group(), cfg.HandlerLimit)
	return w
}

// Receiver returns the receiving methods for messages from any peer.
func (w *Worker) Receiver() Receiver { return w.receiverFor(proto.Tags) }

func (w *Worker) receiverFor(space proto.Space) Receiver {
	return Receiver{matcher: &w.matchers[space], group: w.pool.Group()}
}

// StopReceiving fails the receives for tagged messages, posted and future, and
// drops the messages that none has matched and the requests that have not started.
func (w *Worker) StopReceiving() {
	w.matchers[proto.Tags].close()
	w.matchers[proto.Requests].close()
}

// Close lets go of everything that the endpoints left behind. They have all ended.
func (w *Worker) Close() {
	w.crew.Wait()
	for i := range w.matchers {
		w.matchers[i].close()
	}
}

// Ended tells the worker's actor that an endpoint has ended.
type Ended struct {
	Endpoint *Endpoint
	Stats    Stats // final
}

// Spawn starts an endpoint, which takes over the session. Nothing from its peer
// matches until Accept. The caller holds the turn of the worker's actor.
func (w *Worker) Spawn(session *connect.Session) (*Endpoint, error) {
	ref, err := w.pool.Shared()
	if err != nil {
		return nil, err
	}
	e := &Endpoint{
		worker: w, cfg: w.cfg, memory: w.memory, session: session,
		name: session.Peer.String(), ref: ref, cq: ref.CQ(),
		room: make(chan struct{}, 1), ready: make(chan struct{}), done: make(chan struct{}),
		outbound: make(map[uint64]*outbound), inbound: make(map[uint64]*inbound),
	}
	e.log = w.cfg.Logger.With("peer", e.name)
	e.describeLanes()
	e.initRemoteMemory()
	for space := range proto.Space(proto.Spaces) {
		e.flows[space].space = space
		e.origins[space].init(e, space, &w.matchers[space])
	}
	e.origins[proto.Requests].accept() // it is the server that waits for Accept
	e.streams.init(e.protocols.lanes[0].Caps)
	e.receiver = e.receiverFor(proto.Tags)
	ref.Spawn(w.ref, (*endpointActor)(e))
	return e, nil
}

func (e *Endpoint) receiverFor(space proto.Space) Receiver {
	o := &e.origins[space]
	return Receiver{matcher: o.matcher, from: o, group: e.cq.Group()}
}

// Accept lets e's messages match, and its requests run.
func (w *Worker) Accept(e *Endpoint) {
	e.origins[proto.Tags].accept()
	w.server.accept(e)
}

// AwaitStart waits until e has started its lanes, and so has all the descriptors
// that it needs. The caller holds no turn.
func (*Worker) AwaitStart(e *Endpoint) { e.ask(func() {}) }

// AwaitPeer waits until the peer's endpoint is running, and has granted credit.
func (*Worker) AwaitPeer(ctx context.Context, e *Endpoint) error {
	e.group.Subscribe()
	defer e.group.Unsubscribe()
	select {
	case <-e.ready:
	case <-e.done:
	case <-ctx.Done():
		return e.wrap(ctx.Err())
	}
	select {
	case <-e.ready:
		return nil
	default:
		return e.Err()
	}
}

// BeginClose starts to close e, and does not wait. After the close time-out, the
// endpoint ends whatever is left.
func (w *Worker) BeginClose(e *Endpoint) { e.beginShutdown(w.cfg.CloseTimeout) }

// BeginShutdown is BeginClose with no time-out.
func (*Worker) BeginShutdown(e *Endpoint) { e.beginShutdown(0) }

// Abort ends e at once, for that cause.
func (*Worker) Abort(e *Endpoint, cause error) { e.ref.Tell(abort{cause}) }

// Result returns what Shutdown would, once e is done.
func (*Worker) Result(e *Endpoint) error { return e.life.result }
