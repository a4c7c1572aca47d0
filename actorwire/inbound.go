package actorwire

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/backoff"
)

// inbound is the other end of a peer's link.
type inbound struct {
	// These never change.
	node     *Node
	endpoint *tagwire.Endpoint
	ended    chan struct{} // closed once it has delivered its last batch

	probes backoff.Skipper // for another batch; read owns it

	hello     atomic.Pointer[hello]
	reporting sync.Mutex // keeps reports in order; taken before mu

	mu         sync.Mutex
	over       bool
	delivered  uint64        // batches
	advanced   chan struct{} // closed when that next grows; nil if nobody waits
	unreported int           // the cost of those that the peer has not heard of
	timer      *time.Timer   // of the next report
	timerSet   bool
	mailboxes  mailboxes
}

func (n *Node) serve(_ context.Context, ep *tagwire.Endpoint) error {
	in := &inbound{node: n, endpoint: ep, ended: make(chan struct{})}
	in.mailboxes = mailboxes{node: n, targets: map[string]*target{}}
	n.mu.Lock()
	closing := n.closing
	if !closing {
		n.inbounds[in] = struct{}{}
	}
	n.mu.Unlock()
	if closing {
		return errShutDown
	}
	defer in.end()
	err := ep.SetHandlers(map[uint32]tagwire.Handler{callHello: in.greet, callLarge: in.receiveLarge, callSpawn: n.spawnFor})
	if err != nil {
		return err
	}
	if err = in.read(); !errors.Is(err, tagwire.ErrPeerClosed) {
		return err
	}
	in.report()
	return nil
}

func (in *inbound) end() {
	n := in.node
	in.mu.Lock()
	in.over = true
	if in.timer != nil {
		in.timer.Stop()
	}
	in.mailboxes.close()
	in.mu.Unlock()
	for _, w := range n.watches.endIncoming(in) {
		n.sendLocal(w.target, &actor.Unwatch{Watcher: actor.NewPID(w.watcherAddress, w.watcher)})
	}
	n.mu.Lock()
	delete(n.inbounds, in)
	n.mu.Unlock()
	close(in.ended)
}

// read delivers batches, and returns why there will be no more.
func (in *inbound) read() error {
	buf, d := make([]byte, maxBatch), decoder{codec: &in.node.codec}
	var r record // the next batch is likely to repeat its texts
	var arrived []arrival
	g := gatherer{gathering: &in.node.gathering}
	var run int // messages since the last yield
	for {
		// Shutdown stops this by ending the endpoint.
		info, err := in.endpoint.Recv(context.Background(), tagwire.Exact(tagBatch), buf)
		if err != nil {
			return err
		}
		h := in.hello.Load()
		if h == nil {
			return errMalformed
		}
		// Decoding first lets an actor have its messages in a burst, not one at each wake-up.
		for s := (scanner{rest: buf[:info.Len]}); s.more(); {
			if err := r.scan(&s, h.address); err != nil {
				return err
			}
			arrived = d.open(arrived, &r)
		}
		if in.countBatch(in.deliverAll(arrived)) {
			in.report()
		}
		run += len(arrived)
		clear(arrived)
		arrived = arrived[:0]
		if run >= maxRun || !in.hasBatch() {
			g.yield() // to whoever was woken, which would otherwise wait while this polls
			run = 0
		}
	}
}

// hasBatch reports whether the next batch is known to have arrived.
func (in *inbound) hasBatch() bool {
	if in.probes.Skip() {
		return false
	}
	_, found, _ := in.endpoint.TryProbe(tagwire.Exact(tagBatch)) // Recv has the same error
	if found {
		in.probes = backoff.Skipper{}
	} else {
		in.probes.Failed(maxProbePause)
	}
	return found
}

// awaitBatches waits until that many have been delivered.
func (in *inbound) awaitBatches(ctx context.Context, count uint64) error {
	for {
		in.mu.Lock()
		over, reached := in.over, in.delivered >= count
		if in.advanced == nil && !reached {
			in.advanced = make(chan struct{})
		}
		advanced := in.advanced
		in.mu.Unlock()
		if over {
			return &tagwire.CallError{Code: codeClosing, Message: errShutDown.Error()}
		} else if reached {
			return nil
		}
		select {
		case <-advanced:
		case <-in.ended:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
