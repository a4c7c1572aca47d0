package actorwire

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/printable"
)

// errLinkGone sends a sender back for the link that has replaced this one.
var errLinkGone = errors.New("the link has ended")

// link is one connection to one address, from its dial to its end.
type link struct {
	// These never change.
	node    *Node
	address string
	ready   chan struct{} // closed once it has an endpoint
	ended   chan struct{} // closed once all that it held is dealt with
	// dialling ends early if the link closes with nothing to send.
	dialling     context.Context
	stopDialling context.CancelFunc

	// These are set once, under mu.
	endpoint    *tagwire.Endpoint
	advertised  string // the address in the peer's own PIDs
	cause       error  // of its end
	undelivered int

	mu      sync.Mutex
	closing bool
	changed chan struct{} // closed when a waiter should look again; nil if there is none
	batches batches
	window  backlog
	large   backlog
	full    map[string]*backlog    // the actors whose mailboxes are full, by id
	queues  map[string]*largeQueue // the actors with a large message on its way, by id
	callers sync.WaitGroup         // a goroutine for each of queues
}

func newLink(n *Node, address string) *link {
	l := &link{
		node: n, address: address, ready: make(chan struct{}), ended: make(chan struct{}),
		window: backlog{limit: window}, large: backlog{limit: largeWindow}, queues: map[string]*largeQueue{},
	}
	l.dialling, l.stopDialling = context.WithCancel(n.ctx)
	return l
}

// run is the link's life. Its address last had no node at lost, if that is known.
func (l *link) run(lost time.Time) {
	defer close(l.ended)
	defer l.stopDialling()
	ep, advertised, err := l.connect(lost)
	if err != nil {
		l.end(err)
		return
	}
	l.mu.Lock()
	l.endpoint, l.advertised = ep, advertised
	close(l.ready)
	l.wakeWaiters()
	l.startWriter()
	l.finishIfDone()
	l.mu.Unlock()

	if err = l.readReports(); errors.Is(err, tagwire.ErrPeerClosed) {
		_ = ep.Shutdown(l.node.ctx) // the reports have said what arrived
	} else {
		ep.Abort(err)
	}
	l.end(err)
}

func (l *link) connect(lost time.Time) (ep *tagwire.Endpoint, advertised string, err error) {
	n := l.node
	if since := time.Since(lost); since < lossMemory {
		time.Sleep(redialPause - since)
	} else if n.listenerWait > 0 {
		ctx, cancel := context.WithTimeout(l.dialling, n.listenerWait)
		defer cancel()
		ep, err = n.worker.Dial(ctx, l.address, tagwire.Private(), tagwire.WaitForListener())
		if err != nil && (l.dialling.Err() != nil || !errors.Is(err, context.DeadlineExceeded)) {
			return nil, "", err
		}
	}
	if ep == nil { // after a wait too, which may have cut a slow handshake short
		if ep, err = n.worker.Dial(l.dialling, l.address, tagwire.Private()); err != nil {
			return nil, "", err
		}
	}
	ctx, cancel := context.WithTimeout(l.dialling, helloTimeout)
	defer cancel()
	reply, err := ep.Call(ctx, callHello, nil, hello{n.system.ID, n.address, l.address}.encode())
	if err != nil {
		ep.Abort(err)
		return nil, "", fmt.Errorf("no actorwire node answers at %s: %w", printable.Of(l.address), err)
	}
	return ep, string(reply), nil
}

// readReports returns why there will be no more.
func (l *link) readReports() error {
	for m, err := range l.endpoint.Messages(l.node.ctx, tagwire.Exact(tagReport)) {
		if err == nil {
			err = l.apply(m.Data)
			m.Release()
		}
		if err != nil {
			return err
		}
	}
	return fmt.Errorf("the node at %s has shut down: %w", printable.Of(l.address), tagwire.ErrPeerClosed)
}

func (l *link) apply(data []byte) error {
	r, err := decodeReport(data)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	cost, err := l.batches.confirm(r.delivered)
	if err != nil {
		return err
	}
	if cost > 0 {
		l.window.release(cost)
	}
	before := l.full
	if l.full = nil; len(r.full) > 0 {
		l.full = make(map[string]*backlog, len(r.full))
	}
	for _, m := range r.full {
		b := &backlog{cost: m.backlog, moved: time.Now()}
		if old := before[m.id]; old != nil && !m.moving {
			b.moved = old.moved
		}
		l.full[m.id] = b
	}
	l.wakeWaiters()
	l.finishIfDone()
	return nil
}

// beginClose refuses new messages, and ends the link once it has no others.
func (l *link) beginClose() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closing = true
	l.wakeWaiters()
	l.finishIfDone()
}

// finishIfDone starts the link's end, if it is closing and empty. It needs mu.
func (l *link) finishIfDone() {
	switch {
	case !l.closing || l.window.cost > 0 || len(l.queues) > 0:
	case l.endpoint == nil:
		l.stopDialling()
	default:
		go l.endpoint.CloseSend() // which may run the worker's actors, so not under mu
	}
}

// end makes dead letters of what was not confirmed, and tells the watchers.
func (l *link) end(cause error) {
	l.mu.Lock()
	l.cause = cause
	l.node.forget(l)
	l.wakeWaiters()
	l.mu.Unlock()
	l.callers.Wait()

	// Nothing else touches these once there is a cause.
	unconfirmed := cause // a peer that closes cleanly has reported all that it delivered
	if !errors.Is(cause, tagwire.ErrPeerClosed) {
		unconfirmed = fmt.Errorf("%w: %w", ErrUnconfirmed, cause)
	}
	for m, written := range l.batches.all {
		if l.undelivered++; written {
			l.node.undelivered(m, unconfirmed)
		} else {
			l.node.undelivered(m, cause)
		}
	}
	for _, q := range l.queues {
		for _, e := range q.entries {
			if l.undelivered++; e.written {
				l.node.undelivered(e.outgoing, unconfirmed)
			} else {
				l.node.undelivered(e.outgoing, cause)
			}
		}
	}
	for _, w := range l.node.watches.endOutgoing(l) {
		l.node.addressTerminated(w.watcher, w.target)
	}
}
