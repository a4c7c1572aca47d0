package grpcwire

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

func requireNoHandlers(t *testing.T, w *tagwire.Worker) {
	t.Helper()
	wait.Until(t, testutil.Patience, "the handler has returned", func() bool { return w.Stats().Handlers.Running == 0 })
}

func TestAServerLetsGoOfAResponseThatItsClientGaveUpAfterTheReply(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		w := s.Worker(t)
		_, addr := serve(t, w, service{})
		cc := dial(t, s.Worker(t), addr)
		conn, err := cc.connections.acquire(testutil.Context(t), false)
		require.NoError(t, err)
		defer cc.connections.release(conn)

		giveUp := func(ctx context.Context, afterReply func()) error {
			r, ticket := clientRPC{conn: conn}, conn.tickets.Add(1)
			require.NoError(t, r.prepare(context.Background(), cc, testpb.TestService_UnaryCall_FullMethodName, nil))
			answer, err := r.exchange(ctx, ticket, &unaryRequest{Payload: payload(2 * maxInReply)})
			if err == nil { // which a slow host may not get to before the deadline
				afterReply()
				err = r.takeReply(ctx, ticket, answer, new(unaryResponse))
			}
			requireNoHandlers(t, w)
			return r.explain(ctx, err)
		}
		ctx, cancel := context.WithCancel(context.Background())
		requireCode(t, codes.Canceled, giveUp(ctx, cancel))
		ctx, cancel = context.WithTimeout(context.Background(), 100*time.Millisecond)
		defer cancel()
		requireCode(t, codes.DeadlineExceeded, giveUp(ctx, func() { <-ctx.Done() }))
	})
}

func TestALargeResponseGoesWithItsOutcome(t *testing.T) {
	for trailer, code := range map[int]codes.Code{100_000: codes.OK, 2 << 20: codes.ResourceExhausted, maxMetadata: codes.Internal} {
		w := defaults().Worker(t)
		_, addr := serve(t, w, service{unary: func(ctx context.Context) error {
			return grpc.SetTrailer(ctx, metadata.Pairs("a", strings.Repeat("x", trailer)))
		}})
		cc := dial(t, defaults().Worker(t, tagwire.WithMaxMessage(1<<20)), addr)
		requireCode(t, code, byCall(context.Background(), cc, payload(2*maxInReply)))
		requireNoHandlers(t, w)
	}
}
