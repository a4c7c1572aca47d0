package grpcwire

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/peer"

	"github.com/tagwire/tagwire"
)

// connection is an endpoint that has answered a hello.
type connection struct {
	ep *tagwire.Endpoint
	// owner dialled ep, and is asked for no other. It would close ep then, and with it the
	// streams whose last messages have yet to be read.
	owner *tagwire.Client
	peer  peer.Peer

	regions *regionPool
	calls   atomic.Int32 // unary RPCs that are running as calls

	rpcs int // running; under connections.mu
}

// connections has the connection that a client's new RPCs take, and older ones until their
// last RPC has ended.
type connections struct {
	// These never change.
	worker    *tagwire.Worker
	newDialer func() *tagwire.Client
	ctx       context.Context // ends with close
	cancel    context.CancelFunc
	grace     context.Context // ends closeGrace later
	endGrace  context.CancelFunc

	closing sync.WaitGroup

	mu      sync.Mutex
	dialer  *tagwire.Client // of the next connection
	current *connection     // or nil
	open    map[*connection]struct{}
}

var (
	errClientClosed = errors.New("the client connection is closing")
	errNoServer     = errors.New("no grpcwire server answers at the listener")
)

func newConnections(w *tagwire.Worker, addr string, opts []tagwire.DialOption) *connections {
	opts = append(opts, tagwire.Private())
	newDialer := func() *tagwire.Client { return w.Client(addr, opts...) }
	cs := &connections{worker: w, newDialer: newDialer, dialer: newDialer(), open: make(map[*connection]struct{})}
	cs.ctx, cs.cancel = context.WithCancel(context.Background())
	cs.grace, cs.endGrace = context.WithCancel(context.Background())
	return cs
}

// acquire returns a connection for one RPC, which must release it.
func (cs *connections) acquire(ctx context.Context, waitForReady bool) (*connection, error) {
	for {
		cs.mu.Lock()
		if c := cs.current; c != nil && c.ep.Err() == nil {
			c.rpcs++
			cs.mu.Unlock()
			return c, nil
		}
		cs.setCurrent(nil)
		dialer := cs.dialer
		cs.mu.Unlock()
		if err := cs.connect(ctx, dialer, waitForReady); err != nil {
			return nil, err
		}
	}
}

func (cs *connections) release(c *connection) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.rpcs--
	cs.closeIfDone(c)
}

// retire keeps new RPCs from a connection whose server has refused one, or is lost.
func (cs *connections) retire(c *connection) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.current == c {
		cs.setCurrent(nil)
	}
}

// connect tries for a new connection. Unless it returns an error, its caller looks again.
func (cs *connections) connect(ctx context.Context, dialer *tagwire.Client, waitForReady bool) error {
	dial := dialer.TryEndpoint
	if waitForReady {
		dial = dialer.Endpoint
	}
	ep, err := dial(ctx)
	if err == nil {
		err = cs.hello(ctx, ep)
	}

	cs.mu.Lock()
	defer cs.mu.Unlock()
	switch {
	case cs.ctx.Err() != nil:
		err = errClientClosed
	case cs.dialer != dialer: // another RPC has connected
		err = nil
	case err == nil:
		c := &connection{ep: ep, owner: dialer, peer: peerOf(ep), regions: newRegionPool(cs.worker, ep)}
		cs.open[c], cs.dialer = struct{}{}, cs.newDialer()
		cs.setCurrent(c)
	}

	if err == nil || ep == nil || contextError(ctx) != nil || cs.ctx.Err() != nil {
		return err
	}
	ep.Abort(err) // under the lock, or an RPC whose hello was answered could start on it
	if waitForReady && !errors.Is(err, tagwire.ErrNoHandler) {
		return nil // the dialer pauses before its next try
	}
	return err
}

// hello finds out whether a Server has the endpoint. Without one, RPCs would wait for ever.
func (cs *connections) hello(ctx context.Context, ep *tagwire.Endpoint) error {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	defer context.AfterFunc(cs.ctx, cancel)()
	if _, err := ep.CallInto(ctx, helloID, nil, nil, nil); err != nil {
		return fmt.Errorf("%w: %w", errNoServer, err)
	}
	return nil
}

// setCurrent needs the lock.
func (cs *connections) setCurrent(c *connection) {
	old := cs.current
	if cs.current = c; old != nil {
		cs.closeIfDone(old)
	}
}

// closeIfDone needs the lock.
func (cs *connections) closeIfDone(c *connection) {
	if c == cs.current || c.rpcs > 0 {
		return
	}
	if _, ok := cs.open[c]; ok {
		delete(cs.open, c)
		cs.closing.Go(func() { cs.closeDialer(c.owner) })
	}
}

// closeDialer takes the worker's close time-out at most, and ends with the grace of close.
// It has no error to report, since every RPC has an outcome of its own.
func (cs *connections) closeDialer(dialer *tagwire.Client) {
	defer context.AfterFunc(cs.grace, func() { _ = dialer.Shutdown(cs.grace) })()
	_ = dialer.Close()
}

// close is called once.
func (cs *connections) close() {
	defer time.AfterFunc(closeGrace, cs.endGrace).Stop()
	cs.mu.Lock()
	cs.cancel()
	cs.setCurrent(nil)
	for c := range cs.open { // these have RPCs, which a clean close would wait for
		cs.closing.Go(func() {
			c.ep.Abort(errClientClosed)
			cs.closeDialer(c.owner)
		})
	}
	clear(cs.open)
	cs.mu.Unlock()
	cs.closeDialer(cs.dialer)
	cs.closing.Wait()
}
