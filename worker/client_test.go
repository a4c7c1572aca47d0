package worker

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/endpoint"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil/sockets"
	"github.com/tagwire/tagwire/internal/testutil/wait"
	"github.com/tagwire/tagwire/proto"
)

func endpointOf(t *testing.T, c *Client) *endpoint.Endpoint {
	t.Helper()
	e, err := c.Endpoint(testContext(t))
	require.NoError(t, err)
	return e
}

func waitForEndpoint(ctx context.Context, t *testing.T, c *Client) <-chan error {
	return wait.Blocked(t, patience, func() error {
		_, err := c.Endpoint(ctx)
		return err
	})
}

func TestCallersShareADialThatOutlivesTheFirstOfThem(t *testing.T) {
	w, addr := newWorker(t), sockets.Address(t)
	c := w.Client(addr)
	ctx, cancel := context.WithCancel(t.Context())
	first := waitForEndpoint(ctx, t, c)
	others := []<-chan error{waitForEndpoint(t.Context(), t, c), waitForEndpoint(t.Context(), t, c)}
	cancel()
	require.ErrorIs(t, wait.Receive(t, patience, first), context.Canceled)

	_, err := newWorker(t).Listen(addr)
	require.NoError(t, err)
	for _, other := range others {
		require.NoError(t, wait.Receive(t, patience, other))
	}
	assert.EqualValues(t, 1, w.Stats().Connections)
}

func TestAClientKeepsARetiredEndpointUntilItCloses(t *testing.T) {
	ln := listen(t, newWorker(t))
	c := newWorker(t).Client(ln.Addr().String())
	retired := endpointOf(t, c)
	accept(t, ln)
	c.Retire(retired)
	ended := endpointOf(t, c)
	require.NotSame(t, retired, ended)
	c.Retire(retired)
	require.Same(t, ended, endpointOf(t, c), "a late Retire spares the replacement")

	require.NoError(t, accept(t, ln).Close())
	wait.Receive(t, patience, ended.Done())
	current := endpointOf(t, c)
	accept(t, ln)
	require.NoError(t, retired.Err())

	require.NoError(t, c.Close())
	assert.ErrorIs(t, retired.Err(), hwio.ErrClosed)
	assert.ErrorIs(t, current.Err(), hwio.ErrClosed)
}

// replacedWithAnswers returns an endpoint of c that has ended with two messages unreceived,
// and that c has replaced.
func replacedWithAnswers(t *testing.T, c *Client, ln *Listener) *endpoint.Endpoint {
	t.Helper()
	replaced, server := endpointOf(t, c), accept(t, ln)
	for range 2 {
		require.NoError(t, server.Send(testContext(t), 1, nil))
	}
	require.NoError(t, server.Close())
	wait.Receive(t, patience, replaced.Done())
	require.NotSame(t, replaced, endpointOf(t, c))
	return replaced
}

func TestARedialLeavesAnswersReceivableUntilTheClientCloses(t *testing.T) {
	ln, w := listen(t, newWorker(t)), newWorker(t)
	w.cfg.CloseTimeout = time.Hour
	c := w.Client(ln.Addr().String())
	replaced := replacedWithAnswers(t, c, ln)
	accept(t, ln)
	_, err := replaced.Recv(testContext(t), proto.Match{}, nil)
	require.NoError(t, err)

	require.NoError(t, c.Close())
	_, err = replaced.Recv(testContext(t), proto.Match{}, nil)
	assert.ErrorIs(t, err, hwio.ErrClosed)
}

func TestAClientFreesWhatNobodyReceivesFromAReplacedEndpoint(t *testing.T) {
	ln, w := listen(t, newWorker(t)), newWorker(t)
	w.cfg.CloseTimeout = 10 * time.Millisecond
	c := w.Client(ln.Addr().String())
	awaitFreed(t, replacedWithAnswers(t, c, ln))
}

func TestAClientFreesAnEndpointThatEndsAfterItsReplacement(t *testing.T) {
	ln, w := listen(t, newWorker(t)), newWorker(t)
	w.cfg.CloseTimeout = 10 * time.Millisecond
	c := w.Client(ln.Addr().String())
	replaced, server := endpointOf(t, c), accept(t, ln)
	c.Retire(replaced)
	require.NotSame(t, replaced, endpointOf(t, c))
	require.NoError(t, server.Send(testContext(t), 1, nil))
	require.NoError(t, server.Close())
	awaitFreed(t, replaced)
}

// awaitFreed waits until e has dropped its unreceived messages.
func awaitFreed(t *testing.T, e *endpoint.Endpoint) {
	t.Helper()
	wait.Until(t, patience, "the endpoint is closed", func() bool {
		_, err := e.Probe(testContext(t), proto.Match{})
		return errors.Is(err, hwio.ErrClosed)
	})
}

func TestAClientReplacesADrainedEndpointOnceThatRefusesASend(t *testing.T) {
	ln := listen(t, newWorker(t))
	c := newWorker(t).Client(ln.Addr().String())
	drained, server := endpointOf(t, c), accept(t, ln)
	server.Drain()
	_, err := server.Recv(testContext(t), proto.Match{}, nil)
	require.ErrorIs(t, err, hwio.ErrPeerClosed)
	require.Same(t, drained, endpointOf(t, c), "it still takes calls")
	require.ErrorIs(t, drained.Send(testContext(t), 1, nil), hwio.ErrRetry)
	assert.NotSame(t, drained, endpointOf(t, c))

	require.NoError(t, server.Send(testContext(t), 2, nil))
	_, err = drained.Recv(testContext(t), proto.Match{}, nil)
	assert.NoError(t, err, "answers still arrive")
}

func TestAClientReplacesAnEndpointThatTheProgramIsClosing(t *testing.T) {
	ln := listen(t, newWorker(t))
	c := newWorker(t).Client(ln.Addr().String())
	closing, server := endpointOf(t, c), accept(t, ln)
	closing.SendSyncAsync(testContext(t), 1, nil) // holds up the close
	wait.Blocked(t, patience, func() error { return closing.Shutdown(t.Context()) })
	assert.NotSame(t, closing, endpointOf(t, c))
	server.Abort(nil)
}

func TestAClientsShutdownEndsWithItsContext(t *testing.T) {
	ln, w := listen(t, newWorker(t)), newWorker(t)
	w.cfg.CloseTimeout = time.Hour
	c := w.Client(ln.Addr().String())
	unmatched := endpointOf(t, c).SendSyncAsync(t.Context(), 1, nil)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, c.Shutdown(ctx), context.DeadlineExceeded)
	require.ErrorIs(t, c.Close(), context.DeadlineExceeded)
	_, err := unmatched.Wait()
	require.ErrorIs(t, err, hwio.ErrClosed)
}

func TestALaterShutdownOfAClientKeepsItsDeadline(t *testing.T) {
	ln, w := listen(t, newWorker(t)), newWorker(t)
	c := w.Client(ln.Addr().String())
	endpointOf(t, c).SendSyncAsync(t.Context(), 1, nil)
	results := make(chan error, 2)
	go func() { results <- c.Shutdown(t.Context()) }()
	<-c.ctx.Done()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	go func() { results <- c.Shutdown(ctx) }()
	for range 2 {
		require.ErrorIs(t, wait.Receive(t, patience, results), context.DeadlineExceeded)
	}
}

func TestClosingAClientOrItsWorkerEndsTheWaitForAServer(t *testing.T) {
	for _, closed := range []string{"client", "worker"} {
		w := newWorker(t)
		c := w.Client(sockets.Address(t))
		_, err := c.TryEndpoint(testContext(t))
		require.ErrorIs(t, err, os.ErrNotExist)
		waiting := waitForEndpoint(t.Context(), t, c)
		require.NoError(t, map[string]func() error{"client": c.Close, "worker": w.Close}[closed]())
		assert.ErrorIs(t, wait.Receive(t, patience, waiting), hwio.ErrClosed, closed)
	}
}
