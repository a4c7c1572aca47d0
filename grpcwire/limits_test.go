package grpcwire

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
)

// abandon makes an RPC, and cancels it once its handler has announced itself.
func abandon(ctx context.Context, t *testing.T, cc *ClientConn, entered <-chan struct{}) {
	brief, cancel := context.WithCancel(ctx)
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- byCall(brief, cc, nil) }()
	select {
	case <-entered:
	case err := <-result:
		require.Fail(t, "the handler did not start", "%v", err)
	}
	cancel()
	requireCode(t, codes.Canceled, <-result)
}

// ignoresCancellation is a service whose handlers announce themselves, and last as long as the test.
func ignoresCancellation(t *testing.T) (service, <-chan struct{}) {
	entered := make(chan struct{}, 1)
	return service{unary: func(context.Context) error {
		entered <- struct{}{}
		<-t.Context().Done()
		return nil
	}}, entered
}

func TestHandlersThatOutlastTheirCallersHoldUpNoRPC(t *testing.T) {
	impl, entered := ignoresCancellation(t)
	ctx, cc := testutil.Context(t), connect(t, defaults(), impl)
	for range 140 { // more than the worker's handler limit
		abandon(ctx, t, cc, entered)
	}
}

func TestCloseWaitsForNoHandler(t *testing.T) {
	impl, entered := ignoresCancellation(t)
	_, addr := serve(t, defaults().Worker(t), impl)
	ctx, cc := testutil.Context(t), dial(t, defaults().Worker(t, tagwire.WithCloseTimeout(time.Hour)), addr)
	abandon(ctx, t, cc, entered)
	closed := make(chan error, 1)
	go func() { closed <- cc.Close() }()
	select {
	case err := <-closed:
		require.NoError(t, err)
	case <-ctx.Done():
		require.Fail(t, "Close waited for the handler")
	}
}

func TestRunningHandlersHoldNoneOfTheMemoryBudget(t *testing.T) {
	const rpcs, size = 2 * maxArriving, 512 << 10
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		var entered atomic.Int32
		all := make(chan struct{})
		_, addr := serve(t, s.Worker(t, tagwire.WithMemoryBudget(rpcs*size)), service{unary: func(ctx context.Context) error {
			if entered.Add(1) == rpcs {
				close(all)
			}
			select {
			case <-all:
			case <-ctx.Done():
			}
			return ctx.Err()
		}})
		ctx, cc, p := testutil.Context(t), dial(t, s.Worker(t), addr), payload(size)
		var callers errgroup.Group
		for range rpcs {
			callers.Go(func() error { return byCall(ctx, cc, p) })
		}
		require.NoError(t, callers.Wait())
	})
}

func TestAHandlerLimitOfOneOnlyQueuesCalls(t *testing.T) {
	one := tagwire.WithHandlerLimit(1)
	_, addr := serve(t, defaults().Worker(t, one), service{})
	ctx, cc := testutil.Context(t), dial(t, defaults().Worker(t, one), addr)
	large := payload(2 * maxInHeap)
	var callers errgroup.Group
	for range 16 {
		callers.Go(func() error { return errors.Join(byCall(ctx, cc, large), byCall(ctx, cc, nil), byStream(ctx, cc, nil)) })
	}
	require.NoError(t, callers.Wait())
}

func TestRPCsOfManyClientsThatWaitForEachOtherPassTheMemoryBudget(t *testing.T) {
	const budget, each = 32 << 20, 100
	for size, clients := range map[int]int32{1: 6, maxBorrowed - 100: 3} {
		var entered atomic.Int32
		all := make(chan struct{})
		server, addr := serve(t, defaults().Worker(t, tagwire.WithMemoryBudget(budget)), service{unary: func(ctx context.Context) error {
			if entered.Add(1) == clients*each {
				close(all)
			}
			select {
			case <-all:
			case <-ctx.Done():
			}
			return ctx.Err()
		}})
		ctx, w, p := testutil.Context(t), defaults().Worker(t), payload(size)
		var callers errgroup.Group
		for range clients {
			cc := dial(t, w, addr)
			for range each {
				callers.Go(func() error { return byCall(ctx, cc, p) })
			}
		}
		require.NoError(t, callers.Wait(), "requests of %d bytes", size)
		server.Stop()
	}
}
