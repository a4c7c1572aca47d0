package endpoint

import (
	"context"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/rndv"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/internal/scratch"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto/wire"
)

// maxPending bounds an endpoint's unresolved sends. Past it, an async send blocks.
const maxPending = 65536

// sendOp is a send that could not finish at once. It is also the message that
// takes it to the endpoint, whose turn owns it from then on.
//
//	new -> queued -> in the lane (eager) -> finished
//	             \-> in a rendezvous -------^
type sendOp struct {
	ep *Endpoint // never changes, even on reuse

	sendState

	shortMeta [32]byte // spares most requests an allocation
}

type sendState struct {
	promise actors.Promise[Info]
	link    fifo.Link[*sendOp] // in sendQueue.waiting

	space        wire.Space
	sync, framed bool
	tag          uint64
	meta         []byte
	source       lane.Source
	handler      uint32      // of a request
	call         *callOp     // that this is the request of, in place of promise
	frame        hwio.Header // if it has a kind, the payload goes whole under this header

	number     uint64          // in its queue
	mark       uint64          // see rma.Barrier
	cause      error           // why it must end early, once it must
	packed     *scratch.Buffer // the library's copy of the payload, which source holds
	packet     lane.Packet
	joined     *scratch.Buffer // packet's payload, if that had to be put together
	credit     int             // spent on packet, while the lane has it
	rendezvous *rndv.Send
}

// newOp makes an operation, on any goroutine.
func (e *Endpoint) newOp(tag uint64) *sendOp {
	op, ok := e.spareOps.Get().(*sendOp)
	if !ok {
		op = &sendOp{ep: e}
	}
	op.tag = tag
	return op
}

func (op *sendOp) bind(f actors.Future[Info]) {
	op.promise.Bind(f, op.ep.group, op)
	op.ep.pending.Add(1)
}

// submit hands an operation to the endpoint.
func (e *Endpoint) submit(op *sendOp, async bool) { e.startOrMail(op, e.cq.Enter(), async) }

// startOrMail is submit for a caller that has tried to enter the turn. If it has entered,
// it starts the operation itself, and leaves. Behind says that an async one has had to queue,
// on a lane that does not batch.
func (e *Endpoint) startOrMail(op *sendOp, entered, async bool) (behind bool) {
	if !entered {
		e.ref.Tell(op)
		return false
	}
	e.callersOp = op
	behind = e.startForCaller(op, async)
	e.callersOp = nil
	e.cq.Leave()
	return behind
}

func (e *Endpoint) startForCaller(op *sendOp, async bool) (behind bool) {
	defer e.ref.Supervise() // an announcement calls the transport
	q, first := &e.queues[op.space], e.routes.Lanes[0]
	if e.batches && first.Corks(async) {
		e.start(op, corked)
		return false
	}
	switch e.start(op, atOnce); {
	case !async || e.closeState.ended != nil: // its lane may never have started
	case e.batches:
		first.NoteAsync()
	case q.waiting.Len() > 0 || first.Full():
		e.countSends(q, queuedSend)
		return true
	}
	return false
}

// await runs an operation, and waits for it.
func (e *Endpoint) await(ctx context.Context, op *sendOp) error {
	if err := ctx.Err(); err != nil {
		op.cause = e.wrap(err)
	}
	return e.submitAndWait(ctx, op, e.cq.Enter())
}

func (e *Endpoint) submitAndWait(ctx context.Context, op *sendOp, entered bool) error {
	f := blocking.Get()
	op.bind(f)
	e.startOrMail(op, entered, false)
	_, err := blocking.Await(ctx, f)
	return err
}

// async starts an operation.
func (e *Endpoint) async(ctx context.Context, op *sendOp) actors.Future[Info] {
	if err := e.awaitRoom(ctx); err != nil {
		op.releaseSource()
		return failed[Info](err)
	}
	return e.submitAsync(ctx, op, e.cq.Enter())
}

func (e *Endpoint) submitAsync(ctx context.Context, op *sendOp, entered bool) actors.Future[Info] {
	var f actors.Future[Info]
	if entered {
		f = e.futures.New()
	} else {
		f = actors.NewFuture[Info]()
	}
	op.bind(f)
	op.promise.Watch(ctx, &e.watcher)
	if e.startOrMail(op, entered, true) {
		actors.YieldToPeer(f) // a send that queues costs five times one that does not
	}
	return f
}

// awaitRoom returns once another send may be pending, or ctx has ended.
func (e *Endpoint) awaitRoom(ctx context.Context) error {
	if e.pending.Load() >= maxPending {
		e.waitForRoom(ctx)
	}
	if err := ctx.Err(); err != nil {
		return e.wrap(err)
	}
	return nil
}

func (e *Endpoint) waitForRoom(ctx context.Context) {
	e.group.Subscribe()
	defer e.group.Unsubscribe()
	for e.pending.Load() >= maxPending && ctx.Err() == nil {
		select {
		case <-e.room:
		case <-ctx.Done():
		}
	}
	e.signalRoom() // pass it on to the next waiter
}

func (e *Endpoint) signalRoom() {
	select {
	case e.room <- struct{}{}:
	default:
	}
}

// Undelivered fails a send that reached the endpoint after its end.
func (op *sendOp) Undelivered() { op.ep.start(op, withTurn) }

type cancelSend struct {
	op     *sendOp
	ticket actors.Ticket
	cause  error
}

// Cancel implements actors.Canceler.
func (op *sendOp) Cancel(t actors.Ticket, cause error) { op.ep.ref.Tell(cancelSend{op, t, cause}) }

func (e *Endpoint) cancelSend(m cancelSend) {
	if m.op.promise.Holds(m.ticket) {
		e.withdraw(m.op, m.cause)
	}
}

// withdraw ends a send early, unless it has committed.
func (e *Endpoint) withdraw(op *sendOp, cause error) {
	if op.cause != nil {
		return
	}
	op.cause = e.explainSend(op, cause)
	switch q := &e.queues[op.space]; {
	case q.waiting.Remove(&op.link):
		e.finishSend(op, op.cause)
		e.pump(q)
	case op.rendezvous != nil:
		op.rendezvous.Cancel(op.cause)
	case op.packet.Sender != nil:
		e.routes.Lanes[0].Revoke(&op.packet, nil)
	}
}

// Returned takes an eager send back from the lane.
func (op *sendOp) Returned(sent bool) {
	e := op.ep
	op.joined.Free()
	if sent {
		e.counters.eagerSent.Add(op.source.Len())
		e.finishSend(op, nil)
		return
	}
	q := &e.queues[op.space]
	q.spent -= uint64(op.credit)
	if op.cause == nil {
		op.cause = e.closeState.ended
	}
	e.finishSend(op, op.cause)
	e.pump(q)
}

// Finished implements rndv.SendOwner.
func (op *sendOp) Finished(err error) { op.ep.finishSend(op, err) }

// finishSend gives the buffer back and resolves the future.
func (e *Endpoint) finishSend(op *sendOp, err error) {
	announced := op.rendezvous != nil
	if op.rendezvous = nil; op.call != nil {
		op.call.Sent(announced, err)
		return
	}
	if err != nil {
		e.counters.sendErrors.count(err)
	} else if op != e.callersOp {
		e.cq.RunDeferred() // the peer must be woken before the sender hears, which may be before Leave
	}
	info := Info{op.tag, op.source.Len(), e}
	op.releaseSource()
	op.promise.Resolve(info, err)
	// After a cancellation, a lane may still look at the packet.
	if op.cause == nil {
		op.sendState = sendState{}
		e.spareOps.Put(op)
	}
	e.retire()
}

func (op *sendOp) releaseSource() {
	op.source.Release()
	op.packed.Free()
}

// retire counts the end of a pending operation.
func (e *Endpoint) retire() {
	if e.pending.Add(-1) == maxPending-1 {
		e.signalRoom()
		e.group.Fed()
	}
	e.checkCloseIfClosing()
}
