package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/tagwire/tagwire/endpoint"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/backoff"
	"github.com/tagwire/tagwire/internal/connect"
)

// Client keeps an endpoint to one address, and dials again when that has ended, is closing, or
// has refused a send with ErrRetry. It dials only when it is asked for an endpoint, so an idle one
// costs nothing. It repeats no operation, since only the caller knows which are safe to repeat.
// Every method is safe from any goroutine.
type Client struct {
	// These never change.
	worker *Worker
	addr   string
	opts   []DialOption
	ctx    context.Context // ends with Shutdown
	cancel context.CancelFunc

	mu      sync.Mutex
	current *endpoint.Endpoint // the one to hand out, while it takes work
	attempt *clientDial        // nil unless one is pausing or running
	dialled time.Time          // when the last dial ended
	failure error              // of the last dial, while that is recent
	pauses  backoff.Sleeper    // belongs to the dial, while there is one

	retired []*endpoint.Endpoint // yet to be closed; guarded by mu
	closers sync.WaitGroup       // one for each of retired; added to under mu

	stop sync.Once
	live []*endpoint.Endpoint // those that the first Shutdown found; set in stop
}

// clientDial is one attempt, which all callers share. Its result is final once done is closed.
type clientDial struct {
	done     chan struct{}
	endpoint *endpoint.Endpoint
	err      error
}

var errClientClosed = fmt.Errorf("tagwire: client %w", hwio.ErrClosed)

// Client returns a client of the worker that listens at addr, which it dials with opts.
// It ends with its Close or Shutdown, or with w.
func (w *Worker) Client(addr string, opts ...DialOption) *Client {
	once := DialOption{dial: func(o *connect.DialOptions) { o.Wait = false }} // the client does the waiting
	c := &Client{worker: w, addr: addr, opts: append(slices.Clone(opts), once)}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// Endpoint returns the live endpoint. If there is none it dials, with pauses that double
// up to 250 ms, while the server is absent, busy or silent. A bad address or a rejection
// is an error at once. If ctx ends first, the error also has the last dial's.
//
// The endpoint stays the client's. When it has ended and been replaced, what had arrived can be
// received for the worker's close time-out. The client then closes it.
func (c *Client) Endpoint(ctx context.Context) (*endpoint.Endpoint, error) {
	for {
		e, d, failure := c.join()
		if d == nil {
			return e, failure
		}
		if err := c.await(ctx, d, failure); err != nil {
			return nil, err
		}
		if d.err == nil || !connect.IsTransient(d.err) && !errors.Is(d.err, os.ErrDeadlineExceeded) {
			return d.endpoint, d.err
		}
	}
}

// TryEndpoint is Endpoint for a caller that would sooner fail than wait for a server
// that is down. If the last dial has just failed, it returns that error at once, and the
// next dial goes on behind it. Otherwise it waits for at most one dial.
func (c *Client) TryEndpoint(ctx context.Context) (*endpoint.Endpoint, error) {
	e, d, failure := c.join()
	if d == nil || failure != nil {
		return e, failure
	}
	if err := c.await(ctx, d, nil); err != nil {
		return nil, err
	}
	return d.endpoint, d.err
}

// Retire makes the next caller dial again, if e is the endpoint that it would have got.
// It is for a peer whose program says that it takes no more work. What is running on e goes
// on, until the peer or the client closes.
func (c *Client) Retire(e *endpoint.Endpoint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == e {
		c.retireCurrent()
	}
}

// Close is Shutdown with the worker's close time-out.
func (c *Client) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), c.worker.cfg.CloseTimeout)
	defer cancel()
	return c.Shutdown(ctx)
}

// Shutdown ends any dial, shuts the client's endpoints down under ctx, and returns the errors of
// those that were live. Callers get ErrClosed from then on. Later calls return the same, and
// the first context to end cuts them all short.
func (c *Client) Shutdown(ctx context.Context) error {
	c.stop.Do(c.stopDialling)
	errs := make([]error, len(c.live))
	var shutdowns sync.WaitGroup
	for i, e := range c.live {
		shutdowns.Go(func() { errs[i] = e.Shutdown(ctx) })
	}
	shutdowns.Wait()
	c.closers.Wait()
	return errors.Join(errs...)
}

// join returns the live endpoint, or why there will be none. Failing those, it returns
// the dial to wait for, and the error of the one before.
func (c *Client) join() (*endpoint.Endpoint, *clientDial, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.ctx.Err() != nil:
		return nil, nil, errClientClosed
	case c.current != nil && c.worker.shared.TakesWork(c.current):
		return c.current, nil, nil
	case c.worker.Err() != nil:
		return nil, nil, errClosed
	case c.attempt == nil:
		// A peer that hangs up at once earns a pause, as one that refuses does.
		recent := time.Since(c.dialled) < backoff.Last
		if !recent {
			c.failure, c.pauses = nil, backoff.Sleeper{}
		}
		c.retireCurrent()
		c.attempt = &clientDial{done: make(chan struct{})}
		go c.dial(c.attempt, recent)
	}
	return nil, c.attempt, c.failure
}

// await returns an error if ctx ends before d does.
func (c *Client) await(ctx context.Context, d *clientDial, failure error) error {
	select {
	case <-d.done:
		return nil
	case <-ctx.Done():
	}
	if failure != nil {
		return fmt.Errorf("tagwire: %w while redialling: %w", ctx.Err(), failure)
	}
	return fmt.Errorf("tagwire: dial %s: %w", c.addr, ctx.Err())
}

func (c *Client) dial(d *clientDial, pause bool) {
	defer close(d.done)
	if pause {
		c.sleep(c.pauses.Next())
	}
	e, err := c.worker.Dial(c.ctx, c.addr, c.opts...)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.current, c.failure, c.attempt, c.dialled = e, err, nil, time.Now()
	if c.ctx.Err() != nil {
		e, err = nil, errClientClosed
	}
	d.endpoint, d.err = e, err
}

// sleep waits for d, unless the client or its worker ends.
func (c *Client) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-c.ctx.Done():
	case <-c.worker.Done():
	}
}

// retireCurrent needs the lock held.
func (c *Client) retireCurrent() {
	if e := c.current; e != nil {
		c.current, c.retired = nil, append(c.retired, e)
		c.closers.Go(func() { c.closeRetired(e) })
	}
}

// closeRetired closes e some time after it has ended, or with the client. That must not be at
// once: the caller that finds it ended is seldom the one whose answer it has.
func (c *Client) closeRetired(e *endpoint.Endpoint) {
	<-e.Done()
	c.sleep(c.worker.cfg.CloseTimeout)
	_ = e.Close() // its operations, or Shutdown, have reported how it ended
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retired = slices.DeleteFunc(c.retired, func(other *endpoint.Endpoint) bool { return other == e })
}

func (c *Client) stopDialling() {
	c.cancel()
	c.mu.Lock()
	d := c.attempt
	c.mu.Unlock()
	if d != nil {
		<-d.done
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retireCurrent() // the last, since no dial can start
	c.live = slices.DeleteFunc(slices.Clone(c.retired), func(e *endpoint.Endpoint) bool { return e.Err() != nil })
}
