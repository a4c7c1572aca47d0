package failover

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/relay"
	"github.com/tagwire/tagwire/internal/testutil/sockets"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

func TestDialCancelledInItsLastStepIsNotWaitedFor(t *testing.T) {
	testutil.Need(t, "tcp")
	ctx, cancel := context.WithCancel(testutil.Context(t))
	defer cancel()
	a, b, returned := newEnd(t), newEnd(t), make(chan struct{})
	ln, err := b.worker.Listen("127.0.0.1:0", tagwire.Admit(func(tagwire.Peer) error {
		cancel()
		<-returned
		return nil
	}))
	require.NoError(t, err)
	// The relay takes the listener's last message, as a longer path would.
	_, err = a.worker.Dial(ctx, relay.New(t, ln.Addr().String(), relay.Options{}).Addr())
	close(returned)
	require.ErrorIs(t, err, context.Canceled)
	b.accept(t, ln)
	require.ErrorIs(t, awaitEnd(t, b.Endpoint), tagwire.ErrPeerLost)
}

func TestDialCancelledAnywhereInItsStartLeavesNoErrorForClose(t *testing.T) {
	testutil.Need(t, "tcp")
	for bytes, returned := 0, false; !returned; bytes += 20 {
		ctx, cancel := context.WithCancel(testutil.Context(t))
		a, b, resume := newEnd(t), newEnd(t), make(chan struct{})
		r := relay.New(t, b.listen(t, "127.0.0.1:0").Addr().String(), relay.Options{Step: 10})
		var passed atomic.Int64
		r.Tap(func(data []byte) {
			if passed.Add(int64(len(data))) > int64(bytes) {
				cancel()
				<-resume
			}
		})
		_, err := a.worker.Dial(ctx, r.Addr())
		if returned = err == nil; !returned {
			assert.ErrorIs(t, err, context.Canceled)
			assert.NoError(t, a.worker.Close(), "after %d bytes", bytes)
		}
		close(resume)
		abort(a.worker)
		abort(b.worker)
		require.Less(t, bytes, 4000, err)
	}
}

func TestDialThatReturnsOutlivesACutAnywhereInItsStart(t *testing.T) {
	testutil.Need(t, "tcp")
	for bytes, returned := 0, 0; returned < 20; bytes += 10 {
		a, b := newEnd(t), newEnd(t)
		ln := b.listen(t, "127.0.0.1:0")
		r, budget := relay.New(t, ln.Addr().String(), relay.Options{}), bytes
		r.CutAfter(func() (n int) {
			n, budget = budget, relay.Unlimited()
			return n
		})
		var err error
		if a.Endpoint, err = a.worker.Dial(testutil.Context(t), r.Addr()); err == nil {
			returned++
			b.accept(t, ln)
			exchange(t, a, b, 8)
		}
		require.Less(t, bytes, 4000, err)
		abort(a.worker)
		abort(b.worker)
	}
}

// withDeadLink returns the relay of the one address of two that still leads to b.
func withDeadLink(t *testing.T) (a, b *end, live *relay.Relay) {
	a, b, relays := relayed(t, 2)
	relays[1].Redirect("")
	wait.Until(t, testutil.Patience, "both fail over", func() bool { return a.Stats().Failovers > 0 && b.Stats().Failovers > 0 })
	return a, b, relays[0]
}

func TestThePeersWordIsFinalBesideADeadLink(t *testing.T) {
	t.Run("close", func(t *testing.T) {
		for bytes := 0; bytes < 400; bytes += 20 {
			a, b, live := withDeadLink(t)
			live.CutOnceAfter(bytes)
			require.NoError(t, b.Shutdown(testutil.Context(t)), "cut after %d bytes", bytes)
			require.ErrorIs(t, awaitEnd(t, a.Endpoint), tagwire.ErrPeerClosed, "cut after %d bytes", bytes)
		}
	})
	t.Run("abort", func(t *testing.T) {
		a, b, live := withDeadLink(t)
		target := live.Silence()
		b.Abort(errors.New("unheard"))
		live.Redirect(target)
		require.ErrorIs(t, awaitEnd(t, a.Endpoint), tagwire.ErrPeerLost)
	})
}

func TestForcedCloseOfAFullConnectionIsNotMistakenForACut(t *testing.T) {
	testutil.Need(t, "tcp")
	// The peer has 100 ms to hear, which a busy machine may not give it every time.
	for range 5 {
		if !strings.Contains(forceCloseWhileFull(t).Error(), "was not resumed") {
			return
		}
	}
	t.Fatal("the peer always waited out its window")
}

// forceCloseWhileFull returns the error of the peer's endpoint.
func forceCloseWhileFull(t *testing.T) error {
	a, b := newEnd(t, tagwire.WithFailover(time.Second)), newEnd(t)
	front, back := sockets.Path(t), sockets.Path(t) // a Unix socket holds less than one large frame
	r := relay.New(t, back, relay.Options{Network: "unix", Addr: front})
	connect(t, a, b, b.listen(t, "unix://"+back), "unix://"+front)

	var passed atomic.Int64
	stalled, flow := make(chan struct{}), make(chan struct{})
	stall := sync.OnceFunc(func() { close(stalled) })
	r.Tap(func(data []byte) {
		if passed.Add(int64(len(data))) > 1<<20 {
			stall()
			<-flow
		}
	})
	ctx, data := testutil.Context(t), make([]byte, 4<<20)
	b.RecvAsync(ctx, tagwire.Any(), make([]byte, len(data)))
	sent, posted := a.SendAsync(ctx, 1, data), a.RecvAsync(ctx, tagwire.Any(), nil)
	wait.Receive(t, testutil.Patience, stalled)
	a.Stats() // takes the lane's turn, so it has written what it can

	ended, cancel := context.WithCancel(ctx)
	cancel()
	result := make(chan error, 1)
	go func() { result <- a.Shutdown(ended) }()
	require.ErrorIs(t, tagwire.WaitAll(posted), tagwire.ErrClosed)
	a.Stats() // follows the close, through the endpoint and its lane
	close(flow)
	require.ErrorIs(t, <-result, context.Canceled)
	require.ErrorIs(t, tagwire.WaitAll(sent), tagwire.ErrClosed)
	err := awaitEnd(t, b.Endpoint)
	require.ErrorIs(t, err, tagwire.ErrPeerLost)
	return err
}
