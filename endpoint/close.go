package endpoint

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto/wire"
)

// CloseSend says that this side will send no more tagged messages. Sends that
// have started go on, and later ones fail with ErrClosed. The peer's receives
// fail with ErrPeerClosed once it has had the last message. This side can still
// receive.
func (e *Endpoint) CloseSend() { e.ref.Tell(closeSend{}) }

// Close is Shutdown with the worker's close time-out.
func (e *Endpoint) Close() error {
	e.beginShutdown(e.cfg.CloseTimeout)
	return e.awaitEnd(context.Background())
}

// Shutdown ends the endpoint. It refuses new work, fails posted receives, drops
// unmatched messages, and waits for pending sends, matched receives, and the
// calls that either side is running. Its streams end as if closed, once their
// writes have. If ctx ends first, or has already, it fails those too, and the peer
// sees ErrPeerLost. With failover, it then waits at most 100 ms for the peer to hear.
//
// When it returns, every operation has resolved. A nil result means that the
// peer has all that was sent, or closed cleanly first. Later calls return the same.
func (e *Endpoint) Shutdown(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		e.forceClose(err)
	}
	e.beginShutdown(0)
	return e.awaitEnd(ctx)
}

// Done returns a channel that is closed once the endpoint has ended, from either
// side. Messages that arrived before a peer's end stay receivable until Close.
func (e *Endpoint) Done() <-chan struct{} { return e.done }

// Err is nil until Done is closed. Then it matches ErrClosed, ErrPeerClosed or
// ErrPeerLost.
func (e *Endpoint) Err() error {
	select {
	case <-e.done:
		return e.closeState.ended
	default:
		return nil
	}
}

func (e *Endpoint) beginShutdown(timeout time.Duration) {
	e.refusing.Store(true)
	e.stopReceiving()
	e.ref.Tell(shutdown{timeout})
}

// forceClose ends the endpoint at once, and keeps it from saying goodbye meanwhile.
func (e *Endpoint) forceClose(cause error) {
	e.aborting.Store(true)
	e.ref.Tell(forceClose{cause})
}

func (e *Endpoint) stopReceiving() {
	closed := e.closedError()
	e.peers[wire.Tags].Close(closed)
	e.peers[wire.Requests].Close(closed)
	e.streams.Adopt()
}

func (e *Endpoint) awaitEnd(ctx context.Context) error {
	e.group.Subscribe()
	defer e.group.Unsubscribe()
	select {
	case <-e.done:
	case <-ctx.Done():
		e.forceClose(ctx.Err())
		<-e.done
	}
	e.peers[wire.Tags].AwaitCopies()
	return e.closeState.result
}

// The messages that end an endpoint.
type (
	closeSend  struct{}
	shutdown   struct{ timeout time.Duration } // 0 means none
	forceClose struct{ cause error }
	checkClose struct{} // something that the close was waiting for has finished
)

// closeState is how far an endpoint is from its end.
//
//	open -> closing -> ended -> done
//	    \---------------^ (lost or aborted)
//
// A side that closes sends Closing, finishes its work, and sends Bye. The other
// answers with its own Bye when it has that and has finished too. With a Bye
// each way the endpoint has ended, and closes its lanes. It is done when they
// have stopped and every operation has resolved.
type closeState struct {
	violated bool // the peer broke the protocol, so nothing more of its counts

	finDue   bool
	finMark  uint64 // see rma.Barrier
	fin      error  // what receives end with, after the peer's Fin
	draining bool   // this side has asked for that Fin

	shuttingDown, peerClosing bool
	first                     error // ErrClosed or ErrPeerClosed, by who began
	byePosted, byeSent        bool
	byeReceived               bool
	stopTimers                []func() bool

	aborted error // set while this side waits for the peer to hear of its abort, or its forced close

	ended  error // what operations fail with
	result error // what Shutdown returns
	lanes  int   // that have not stopped
	swept  bool  // what the lanes left has been failed
	done   bool
}

func (c *closeState) closing() bool { return c.first != nil || c.ended != nil }

// explains reports whether err only says that the endpoint, or its peer's sending, has ended.
func (c *closeState) explains(err error) bool {
	return c.peerClosing && errors.Is(err, hwio.ErrPeerClosed) || errors.Is(err, c.fin) ||
		c.shuttingDown && errors.Is(err, hwio.ErrClosed) || errors.Is(err, c.aborted) || errors.Is(err, c.ended)
}

// beginClosing notes which side began to close, unless one already has.
func (e *Endpoint) beginClosing(closed error) {
	if e.closeState.first == nil {
		e.closeState.first = closed
	}
	e.peers[wire.Tags].StopReadingInPlace()
}

func (e *Endpoint) closeSend() { e.endSends(e.wrap(fmt.Errorf("%w for sending", hwio.ErrClosed))) }

// endSends refuses new tagged sends, and has a Fin follow those that have started.
func (e *Endpoint) endSends(refusal error) {
	if q := &e.queues[wire.Tags]; q.refusal == nil {
		q.refusal = refusal
		e.closeState.finDue, e.closeState.finMark = true, e.remote.Mark()
		e.pump(q)
	}
}

func (e *Endpoint) postFinIfDue() {
	if e.closeState.finDue && e.queues[wire.Tags].waiting.Len() == 0 && !e.remote.Barrier.Holds(e.closeState.finMark) {
		e.closeState.finDue = false
		e.postSignal(wire.KindFin, 0, 0)
	}
}

func (e *Endpoint) onFin() {
	e.peers[wire.Tags].SentLast()
	e.closeState.fin = e.wrap(hwio.ErrPeerClosed)
	e.peers[wire.Tags].End(e.closeState.fin)
}

func (e *Endpoint) shutdown(timeout time.Duration) {
	c := &e.closeState
	if timeout > 0 && !c.done {
		c.stopTimers = append(c.stopTimers, e.ref.After(timeout, forceClose{context.DeadlineExceeded}))
	}
	if c.shuttingDown || c.ended != nil || e.aborting.Load() {
		return
	}
	c.shuttingDown = true
	closed := e.wrap(hwio.ErrClosed)
	e.beginClosing(closed)
	e.queues[wire.Tags].refusal = closed
	e.queues[wire.Requests].refusal = e.retryError(hwio.ErrClosed)
	lastRun, _ := e.handlers.Progress()
	e.postSignal(wire.KindClosing, 0, lastRun)
	e.streams.Shutdown(closed, e.retryError(hwio.ErrClosed))
	e.rendezvous.DropUnmatched()
}

// onClosing acts on the peer's Closing, which names the last call that it runs.
func (e *Endpoint) onClosing(lastRun uint64) {
	c := &e.closeState
	closed := e.wrap(hwio.ErrPeerClosed)
	e.beginClosing(closed)
	c.peerClosing = true
	e.refusing.Store(true)
	e.handlers.Depart()
	e.refuseSends(&e.queues[wire.Tags], closed)
	retry := e.retryError(hwio.ErrPeerClosed)
	e.refuseSends(&e.queues[wire.Requests], retry)
	e.calls.Fail(lastRun, retry)
	e.streams.PeerClosing(closed, retry)
}

func (e *Endpoint) onBye() error {
	if !e.closeState.peerClosing && !e.closeState.byePosted {
		return wire.Violation("goodbye from a peer that was not closing")
	}
	e.closeState.byeReceived = true
	for i := range e.peers {
		e.peers[i].SentLast()
	}
	return nil
}

// checkCloseIfClosing follows the end of anything that makes the endpoint busy.
func (e *Endpoint) checkCloseIfClosing() {
	switch {
	case !e.closeState.closing():
	case e.closeState.done:
		e.watcher.Release() // or the context of a late operation would keep e alive
	default:
		e.ref.Tell(checkClose{})
	}
}

// busy reports whether anything is under way that a clean close waits for.
func (e *Endpoint) busy() bool {
	if e.pending.Load() > 0 || e.rendezvous.Receiving() || e.remote.Busy() {
		return true
	}
	_, running := e.handlers.Progress()
	return e.closeState.shuttingDown && (running > 0 || e.streams.Writing())
}

// advanceClose takes the next step towards the end, if it is time.
func (e *Endpoint) advanceClose() {
	c := &e.closeState
	if c.shuttingDown || c.byeReceived {
		e.remote.Refuse(c.first) // until now, a closing peer may have been waiting for one
	}
	if c.ended == nil && !c.byePosted && (c.shuttingDown || c.byeReceived) && !e.aborting.Load() && !e.busy() && e.rendezvous.CloseImports() {
		c.byePosted = true
		for i := range e.queues {
			e.refuseSends(&e.queues[i], c.first)
		}
		e.post(&lane.Packet{Frame: hwio.Frame{Header: hwio.Header{Kind: wire.KindBye}}, Sender: (*bye)(e)})
	}
	if c.byeSent && c.byeReceived && c.aborted == nil && (e.failover == nil || e.failover.MayEnd()) {
		e.end(c.first, nil)
	}
	if c.ended == nil || c.lanes > 0 || c.done {
		return
	}
	if !c.swept {
		c.swept = true
		e.rendezvous.Sweep()
		e.remote.Sweep()
	}
	if !e.rendezvous.Busy() && !e.remote.Busy() && !e.remote.Copying() && !e.calls.Copying() {
		e.finish()
	}
}

// bye is the sender of the Bye frame.
type bye Endpoint

func (b *bye) Returned(sent bool) {
	b.closeState.byeSent = sent
	b.ref.Tell(checkClose{})
}
