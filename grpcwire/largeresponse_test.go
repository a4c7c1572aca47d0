package grpcwire

import (
	"context"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

func TestALargeResponseGoesWithAnOutcomeOfAnySize(t *testing.T) {
	for trailer, code := range map[int]codes.Code{1: codes.OK, 2 << 20: codes.OK, maxMetadata: codes.Internal} {
		cc := connect(t, defaults(), service{unary: func(ctx context.Context) error {
			return grpc.SetTrailer(ctx, metadata.Pairs("a", strings.Repeat("x", trailer)))
		}})
		for range 3 { // the first has no region
			requireCode(t, code, byCall(testutil.Context(t), cc, payload(2*maxInHeap)))
		}
	}
}

func TestALargeResponseOutlastsTheStartOfItsWorkersClose(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		w, closed := s.Worker(t), make(chan error, 1)
		_, addr := serve(t, w, service{unary: func(ctx context.Context) error {
			ep := grpc.ServerTransportStreamFromContext(ctx).(*serverRPC).session.ep
			go func() { closed <- w.Close() }()
			wait.Until(t, testutil.Patience, "sends are refused", func() bool { return ep.Send(ctx, 1, nil) != nil })
			return nil
		}})
		require.NoError(t, byCall(testutil.Context(t), dial(t, s.Worker(t), addr), payload(2*maxInHeap)))
		require.NoError(t, wait.Receive(t, testutil.Patience, closed))
	})
}

func TestNoLimitAdmitsASizeThatNoSenderMayHave(t *testing.T) {
	require.NoError(t, checkReceivedSize(math.MaxInt32, math.MaxInt))
	if math.MaxInt > math.MaxInt32 {
		requireCode(t, codes.ResourceExhausted, checkReceivedSize(math.MaxInt, math.MaxInt))
	}
}

func TestAReplyWhoseRegionHasGoneIsAnError(t *testing.T) {
	w := defaults().Worker(t)
	_, addr := serve(t, defaults().Worker(t), service{})
	cc := dial(t, w, addr)
	conn, err := cc.connections.acquire(testutil.Context(t), false)
	require.NoError(t, err)
	defer cc.connections.release(conn)
	if conn.regions == nil {
		t.Skip("there is no shared memory")
	}
	conn.regions.newBuffer(2 * maxInHeap).free() // the first has no region
	message := conn.regions.newBuffer(2 * maxInHeap)
	require.NotNil(t, message.region)
	require.NoError(t, w.Close())
	require.ErrorIs(t, reply(nil, message, &outcome{}), tagwire.ErrClosed)
}
