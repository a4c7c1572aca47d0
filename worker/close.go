package worker

import (
	"context"
	"errors"
	"sync"
)

// closeState is how far a worker is from its end.
type closeState struct {
	drain, begin, finish sync.Once
	stopped              chan struct{} // closed once every actor has stopped
	done                 chan struct{} // closed once everything is freed
	result               error         // final once done is closed

	// patience ends with the context of any Shutdown, and has its error as the cause.
	patience context.Context
	giveUp   context.CancelCauseFunc
}

// Close is Shutdown with the worker's close time-out.
func (w *Worker) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), w.cfg.CloseTimeout)
	defer cancel()
	return w.Shutdown(ctx)
}

// Shutdown closes the listeners, and drains the peers of [Listener.Serve] and waits for
// their goroutines. Then it fails posted receives, shuts down every endpoint at once,
// waits for the handlers, and closes every region. When it returns, every operation has
// resolved and the worker has no goroutine, descriptor or mapping left, other than a
// handler or such a goroutine that has outlasted ctx. So may a [Hold], or another worker's
// operation, on one of its regions, which is freed when that ends. With failover the listeners
// take no new peers, but keep their ports for redials until the endpoints have ended.
//
// It returns the errors of the endpoints that did not close cleanly, joined.
// Later calls return the same.
func (w *Worker) Shutdown(ctx context.Context) error {
	end := &w.closeState
	defer context.AfterFunc(ctx, func() { end.giveUp(ctx.Err()) })()
	if err := ctx.Err(); err != nil {
		w.failEndpoints(err, false)
	}
	end.drain.Do(func() {
		w.ref.Tell(draining{})
		if w.cfg.FailoverWindow > 0 {
			w.listeners.retireAll()
		} else {
			w.listeners.closeAll()
		}
		w.served.drain()
	})

	w.pool.Group().Subscribe()
	select {
	case <-w.served.idle:
	case <-end.stopped:
	case <-ctx.Done():
		w.failEndpoints(ctx.Err(), false)
	}
	end.begin.Do(func() {
		w.shared.StopReceiving()
		w.served.cancel()
		w.ref.Tell(shutdown{})
	})
	select {
	case <-end.stopped:
	case <-ctx.Done():
		w.failEndpoints(ctx.Err(), false)
		<-end.stopped
	}
	w.pool.Group().Unsubscribe()
	w.listeners.closeAll()
	handlers := w.shared.AwaitHandlers(ctx, end.done)

	end.finish.Do(func() {
		w.shared.Close()
		w.pool.Close()
		end.result = errors.Join(end.result, handlers, w.memory.Shutdown(end.patience), w.connector.Close(), w.stopMetrics())
		close(end.done)
	})
	return end.result
}

// Abort ends the worker as a failure: it is [endpoint.Endpoint.Abort] for every
// endpoint, and then a Shutdown that waits for no handler.
func (w *Worker) Abort(cause error) {
	w.shared.NoteAbort(cause)
	w.failEndpoints(cause, true)
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = w.Shutdown(ended) // the caller knows the cause
}

// failEndpoints returns once no endpoint can close cleanly, as the program's goroutines
// will try to when their receives fail.
func (w *Worker) failEndpoints(cause error, tellPeers bool) {
	m := abort{cause, tellPeers, make(chan struct{})}
	w.ref.Tell(m)
	<-m.told
}

// Done returns a channel that is closed once the worker has shut down.
func (w *Worker) Done() <-chan struct{} { return w.closeState.done }

// Err is nil until Done is closed, and then matches ErrClosed.
func (w *Worker) Err() error {
	select {
	case <-w.closeState.done:
		return errors.Join(errClosed, w.closeState.result)
	default:
		return nil
	}
}
