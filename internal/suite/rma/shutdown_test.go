package rma

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// regionOfAWorker returns a new worker, and a region of its.
func regionOfAWorker(t *testing.T) (*tagwire.Worker, *tagwire.Region) {
	w, err := tagwire.NewWorker(tagwire.WithTransports("tcp"))
	require.NoError(t, err)
	r, err := w.Alloc(large(), tagwire.Local)
	require.NoError(t, err)
	return w, r
}

func requireAbortReturns(t *testing.T, w *tagwire.Worker) {
	go w.Abort(context.Canceled)
	wait.Receive(t, testutil.Patience, w.Done())
	require.ErrorIs(t, w.Err(), context.Canceled)
}

func TestShutdownKeepsItsDeadlineThoughAnotherWorkerUsesItsRegion(t *testing.T) {
	receives := map[string]func(l *link, r *tagwire.Region) tagwire.Future[tagwire.Info]{
		"slice": func(l *link, r *tagwire.Region) tagwire.Future[tagwire.Info] {
			return l.back.RecvAsync(l.ctx, tagwire.Any(), r.Bytes())
		},
		"region": func(l *link, r *tagwire.Region) tagwire.Future[tagwire.Info] {
			return l.back.RecvRegionAsync(l.ctx, tagwire.Any(), r, 0, r.Len())
		},
	}
	each(t, func(t *testing.T, l *link) {
		for name, receive := range receives {
			owner, r := regionOfAWorker(t)
			received := receive(l, r)

			ended, cancel := context.WithCancel(l.ctx)
			cancel()
			err := owner.Shutdown(ended)
			require.ErrorIs(t, err, context.Canceled, name)
			require.ErrorContains(t, err, "another worker's operations were using 1 of its regions")

			require.NoError(t, l.ep.Send(l.ctx, 1, make([]byte, r.Len())))
			require.NoError(t, tagwire.WaitAll(received), name)
			require.NoError(t, r.Close())
		}
	})
}

func TestAbortEndsAnEarlierShutdownsWaitForAnotherWorker(t *testing.T) {
	owner, r := regionOfAWorker(t)
	user, _ := regionOfAWorker(t)
	defer user.Close()
	var hold tagwire.Hold
	require.NoError(t, user.Hold(&hold, r.Bytes()))
	defer hold.Release()

	first := make(chan error, 1)
	go func() { first <- owner.Shutdown(context.Background()) }()
	require.Eventually(t, func() bool {
		_, err := r.Grant(0, 1, tagwire.ReadOnly)
		return err != nil
	}, testutil.Patience, time.Millisecond)
	requireAbortReturns(t, owner)
	require.ErrorIs(t, <-first, context.Canceled)
}

// Its owner may be a handler that has outlasted the deadline, or the very caller of Abort.
func TestAHoldDoesNotKeepItsWorkerPastTheDeadline(t *testing.T) {
	w, r := regionOfAWorker(t)
	var hold tagwire.Hold
	buf := r.Bytes()
	require.NoError(t, w.Hold(&hold, buf))
	defer hold.Release()
	requireAbortReturns(t, w)
	buf[0] = 1
}
