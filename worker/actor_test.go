package worker

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/endpoint"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil/wait"
	"github.com/tagwire/tagwire/proto"
)

func TestAWorkerListsItsLiveEndpointsAndCountsThemAll(t *testing.T) {
	ctx, w, ln := testContext(t), newWorker(t), listen(t, newWorker(t))
	var dialled []*endpoint.Endpoint
	for range 5 {
		e, err := w.Dial(ctx, ln.Addr().String())
		require.NoError(t, err)
		accept(t, ln)
		require.NoError(t, e.Send(ctx, 1, []byte("abc")))
		dialled = append(dialled, e)
	}
	require.NoError(t, dialled[2].Close())
	wait.Until(t, patience, "the worker lets go of it", func() bool { return len(w.snapshot().live) == 4 })
	assert.True(t, slices.Equal(slices.Delete(dialled, 2, 3), slices.Collect(w.Endpoints())), "oldest first")
	sent := endpoint.Traffic{Messages: 5, Bytes: 15}
	assert.Equal(t, sent, w.Stats().Sent[proto.Eager])
	assert.Equal(t, 4, w.Stats().Peers)

	require.NoError(t, w.Close())
	assert.Empty(t, slices.Collect(w.Endpoints()))
	assert.Equal(t, sent, w.Stats().Sent[proto.Eager])
	assert.Zero(t, w.Stats().Peers)
}

func TestAnAbortedWorkerAdoptsNoSession(t *testing.T) {
	w, told := newWorker(t), make(chan struct{})
	w.ref.Tell(abort{cause: errClosed, told: told})
	wait.Receive(t, patience, told)
	_, err := w.Dial(testContext(t), listen(t, newWorker(t)).Addr().String())
	require.ErrorIs(t, err, hwio.ErrClosed)
	assert.Zero(t, w.Stats().Connections)
}

func TestCloseLeavesOutAnEndpointThatHadEnded(t *testing.T) {
	ln := listen(t, newWorker(t))
	for range 100 {
		w := newWorker(t)
		e, err := w.Dial(testContext(t), ln.Addr().String())
		require.NoError(t, err)
		go accept(t, ln).Abort(nil)
		for e.Err() == nil { // sooner than Done would wake it
			runtime.Gosched()
		}
		require.NoError(t, w.Close())
	}
}
