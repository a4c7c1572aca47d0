package endpoint

import (
	"fmt"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto/wire"
)

// An endpoint's last steps, after a clean close or in place of one: end stops
// the lanes, its parts sweep what they left, and finish tells everyone.

// lose ends the endpoint because the peer or the connection has failed.
func (e *Endpoint) lose(cause error) {
	c := &e.closeState
	switch {
	case c.ended != nil:
	case c.aborted != nil:
		e.endIfAborted() // the peer has heard
	case c.byeReceived && !c.violated && !e.rendezvous.Receiving():
		e.end(c.first, nil) // the peer had finished, and only did not wait for our goodbye
	default:
		err := e.lostError(cause)
		e.log.Warn("peer lost", "error", cause)
		e.end(err, err)
	}
}

// endByForce ends the endpoint without waiting any longer for a clean close.
func (e *Endpoint) endByForce(cause error) {
	if e.closeState.aborted != nil {
		return // it is about to end, and its reason is on the way
	}
	if c := &e.closeState; c.byeSent && c.byeReceived {
		e.end(c.first, nil) // failover was only waiting for the peer's sake
	}
	closed, result := e.wrap(hwio.ErrClosed), e.wrap(fmt.Errorf("closed before everything was delivered: %w", cause))
	if e.closeState.ended == nil && e.failover != nil && !e.isDialling() && e.failover.Leave() {
		e.awaitHangUp(closed, result) // or the peer would take this for a cut
		return
	}
	e.end(closed, result)
	e.eachLane((*lane.Lane).Cut) // even after a clean end
}

// isDialling reports that Dial has not returned e. Its lanes then have room for a goodbye, and
// its failure is for Dial to report.
func (e *Endpoint) isDialling() bool { return e.session.Dialled && !e.handlers.Accepted() }

func (e *Endpoint) end(ended, result error) {
	c := &e.closeState
	if c.ended != nil {
		return
	}
	c.ended, c.result = ended, result
	e.refusing.Store(true)
	e.peers[wire.Tags].StopReadingInPlace()
	e.rendezvous.End(ended)
	e.remote.End(ended)
	if e.failover != nil {
		e.failover.Stop()
	}
	if e.stopBudgetRetry != nil {
		e.stopBudgetRetry()
	}
	for i := range e.queues {
		e.refuseSends(&e.queues[i], ended)
	}
	e.eachLane((*lane.Lane).Close)
	if result != nil {
		e.eachLane((*lane.Lane).Cut)
	}
}

func (e *Endpoint) eachLane(f func(*lane.Lane)) {
	for _, l := range e.routes.Lanes {
		if l != nil {
			f(l)
		}
	}
}

// What an endpoint that has ended keeps alive, in bytes: itself, each lane that it started,
// and each CQ that was dedicated to one of those.
const (
	endedBytes     = 13 << 10
	endedLaneBytes = 3 << 10
	endedCQBytes   = 3 << 10
)

func (e *Endpoint) remainingBytes() int {
	lanes := 0
	e.eachLane(func(*lane.Lane) { lanes++ })
	bytes := endedBytes + lanes*endedLaneBytes
	if e.cfg.Dedicated {
		bytes += (1 + lanes) * endedCQBytes
	}
	return bytes
}

func (e *Endpoint) finish() {
	e.closeState.done = true
	e.rendezvous.AbandonImports()
	for _, stop := range e.closeState.stopTimers {
		stop()
	}
	e.calls.Fail(0, e.closeState.ended)
	e.handlers.Disconnect(e.closeState.ended)
	e.streams.Disconnect(e.closeState.ended)
	for i := range e.peers {
		e.peers[i].Disconnect(e.closeState.ended, e.remainingBytes())
	}
	e.watcher.Release()
	e.futures = actors.Slab[Info]{}
	e.session.Forget()
	e.log.Info("disconnected", "reason", e.closeState.ended)
	ended := Ended{Endpoint: e, Stats: e.finalStats()}
	if !e.isDialling() {
		ended.Result = e.closeState.result
	}
	e.shared.ref.Tell(ended) // first, or a Close of the worker that follows Done could count this end as its own
	close(e.done)
	e.group.Fed()
	e.ref.Stop()
}
