package actorwire

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tagwire/tagwire"
)

// noAddress is Proto.Actor's address for a system that has none.
const noAddress = "nonhost"

var errShutDown = fmt.Errorf("actorwire: node %w", tagwire.ErrClosed)

// Node connects an actor system to others. Every method is safe from any goroutine.
type Node struct {
	// These never change.
	system       *actor.ActorSystem
	root         *actor.RootContext // has none of the program's middleware
	worker       *tagwire.Worker
	listener     *tagwire.Listener
	address      string
	incarnation  uint32 // random, and not 0: see replyTo
	codec        codec
	listenerWait time.Duration
	ctx          context.Context // ends when Shutdown stops waiting, with the reason as its cause
	cancel       context.CancelCauseFunc
	accepting    chan struct{} // closed once the listener takes no more peers

	// arrivals counts the batches that have come in.
	arrivals  atomic.Uint64
	gathering gathering
	// holding counts what makes peers wait here: full mailboxes, and deliveries that may block.
	holding atomic.Int64

	kinds   sync.Map             // of *actor.Props, by kind
	links   sync.Map             // of *link, by address; changed under mu
	newest  atomic.Pointer[link] // one of those, which needs no hashing
	watches watches
	logs    logLimit

	mu        sync.Mutex
	closing   bool
	lastLinks []*link              // those that there were when closing was set; final from then
	lost      map[string]time.Time // when each address was last found to have no node
	pruned    time.Time            // when lost was last rid of old entries
	inbounds  map[*inbound]struct{}
	activator actor.Process // the latest

	shutdown sync.Once
	result   error // of Shutdown
}

// Start makes system reachable at addr, which is "host:port" or "unix:///path", and sets
// its Address. Call it before the system's actors run, and only once for a system. The
// node's traffic is private, so the program can use w for its own as well. As in
// remote, an actor of the node's has the name "activator".
func Start(system *actor.ActorSystem, w *tagwire.Worker, addr string, opts ...Option) (*Node, error) {
	s := settings{kinds: map[string]*actor.Props{}, listenerWait: defaultListenerWait}
	for _, opt := range opts {
		if opt.set != nil {
			opt.set(&s)
		}
	}
	switch {
	case system == nil || w == nil:
		return nil, errors.New("actorwire: Start needs an actor system and a worker")
	case system.Address() != noAddress:
		return nil, fmt.Errorf("actorwire: the actor system already has the address %s", system.Address())
	case !canSeeMailboxes():
		return nil, errors.New("actorwire: this version of Proto.Actor keeps its mailboxes elsewhere, so they cannot be bounded")
	case s.listenerWait < 0:
		return nil, fmt.Errorf("actorwire: WithListenerWait: %v is negative", s.listenerWait)
	}
	n := &Node{
		system: system, root: actor.NewRootContext(system, nil), worker: w, incarnation: rand.Uint32() | 1,
		address: strings.TrimSpace(s.advertised), codec: codec{plugged: s.codec}, listenerWait: s.listenerWait,
		accepting: make(chan struct{}), lost: map[string]time.Time{}, inbounds: map[*inbound]struct{}{},
	}
	for kind, props := range s.kinds {
		if err := n.Register(kind, props); err != nil {
			return nil, err
		}
	}
	var err error
	if n.listener, err = w.Listen(addr, append(s.listen, tagwire.Private())...); err != nil {
		return nil, fmt.Errorf("actorwire: %w", err)
	}
	if n.address == "" {
		n.address = n.listener.Addr().String()
	}
	n.ctx, n.cancel = context.WithCancelCause(context.Background())
	system.ProcessRegistry.Address = n.address
	system.ProcessRegistry.RegisterAddressResolver(func(*actor.PID) (actor.Process, bool) { return (*process)(n), true })
	_ = n.startActivator() // for its watchers; a spawn tries again, and reports the error
	go func() {
		defer close(n.accepting)
		_ = n.listener.Serve(n.ctx, n.serve) // it fails only when Shutdown ends its context
	}()
	return n, nil
}

// Address returns the address in this node's PIDs.
func (n *Node) Address() string { return n.address }

// Shutdown waits until other nodes have confirmed what was sent to them, delivers what
// they had sent here, and disconnects. Watchers on both sides get Terminated, and later
// messages are dead letters. If ctx ends first, so are those that were still waiting.
//
// It leaves the actors and the worker running. Later calls return the same, and the first
// context to end cuts them all short.
func (n *Node) Shutdown(ctx context.Context) error {
	n.refuseLinks() // before ctx can end one, whose dead letters the result would then lack
	defer context.AfterFunc(ctx, func() { n.cancel(ctx.Err()) })()
	n.shutdown.Do(func() { n.result = n.stop() })
	return n.result
}

func (n *Node) refuseLinks() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closing {
		return
	}
	n.closing = true
	for _, l := range n.links.Range {
		n.lastLinks = append(n.lastLinks, l.(*link))
	}
}

func (n *Node) stop() error {
	defer n.cancel(nil)

	// Links go first, so that a watcher has an actor's last messages before Terminated.
	for _, l := range n.lastLinks {
		l.beginClose()
	}
	var errs []error
	for _, l := range n.lastLinks {
		if <-l.ended; l.undelivered > 0 {
			errs = append(errs, fmt.Errorf("actorwire: %d messages to %s are dead letters: %w", l.undelivered, l.address, l.cause))
		}
	}

	errs = append(errs, n.listener.Close())
	<-n.accepting
	n.mu.Lock()
	inbounds := slices.Collect(maps.Keys(n.inbounds))
	n.mu.Unlock()
	for _, in := range inbounds {
		in.endpoint.Drain()
	}
	for _, in := range inbounds {
		select {
		case <-in.ended:
		case <-n.ctx.Done():
			in.endpoint.Abort(errShutDown)
			errs = append(errs, fmt.Errorf("actorwire: draining %v: %w", in.endpoint, context.Cause(n.ctx)))
		}
	}
	err, cause := errors.Join(errs...), context.Cause(n.ctx)
	if err != nil && !errors.Is(err, cause) {
		return errors.Join(err, cause)
	}
	return err
}

// linkTo returns the link to an address, which may still be dialling.
func (n *Node) linkTo(address string) (*link, error) {
	if l := n.newest.Load(); l != nil && l.address == address {
		return l, nil
	}
	if l, ok := n.links.Load(address); ok {
		return l.(*link), nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closing {
		return nil, errShutDown
	}
	if l, ok := n.links.Load(address); ok {
		return l.(*link), nil
	}
	l := newLink(n, address)
	n.links.Store(address, l)
	n.newest.Store(l)
	go l.run(n.lost[address])
	return l, nil
}

func (n *Node) isClosing() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.closing
}

// forget makes the next message to l's address dial again.
func (n *Node) forget(l *link) {
	n.noteLoss(l.address)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.links.Delete(l.address)
	n.newest.CompareAndSwap(l, nil)
}

// noteLoss keeps new links to address from waiting for a listener, for lossMemory.
func (n *Node) noteLoss(address string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	if now.Sub(n.pruned) > lossMemory {
		n.pruned = now
		maps.DeleteFunc(n.lost, func(_ string, at time.Time) bool { return now.Sub(at) > lossMemory })
	}
	n.lost[address] = now
}
