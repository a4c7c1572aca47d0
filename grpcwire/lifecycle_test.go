package grpcwire

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/child"
	"github.com/tagwire/tagwire/internal/testutil/logbuf"
	"github.com/tagwire/tagwire/internal/testutil/sockets"
)

func serveAt(t testing.TB, w *tagwire.Worker, s service, addr string) *Server {
	server := NewServer(w)
	testpb.RegisterTestServiceServer(server, s)
	start(t, server, addr)
	return server
}

// held is a service whose handlers announce themselves, and wait to be released or cancelled.
func held() (s service, entered chan context.Context, release chan struct{}) {
	entered, release = make(chan context.Context, 1), make(chan struct{})
	return service{unary: func(ctx context.Context) error {
		entered <- ctx
		select {
		case <-release:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}}, entered, release
}

func TestEndingInTheMiddleOfAnRPC(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*Server, *ClientConn)
		want codes.Code
	}{
		"Stop":  {func(s *Server, _ *ClientConn) { s.Stop() }, codes.Unavailable},
		"Close": {func(_ *Server, cc *ClientConn) { _ = cc.Close() }, codes.Canceled},
		"Abort": {func(s *Server, _ *ClientConn) { s.worker.Abort(io.ErrNoProgress) }, codes.Unavailable},
		"Stop during GracefulStop": {func(s *Server, _ *ClientConn) {
			defer s.GracefulStop()
			go s.Stop()
		}, codes.Unavailable},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Each(t, func(t *testing.T, s testutil.Setup) {
				eachForm(t, func(t *testing.T, rpc exchange) {
					ctx, addr := testutil.Context(t), sockets.Address(t)
					impl, entered, _ := held()
					if s.Transport != "shm" {
						addr = "127.0.0.1:0"
					}
					server := NewServer(s.Worker(t))
					testpb.RegisterTestServiceServer(server, impl)
					cc := dial(t, s.Worker(t), start(t, server, addr))
					result := make(chan error)
					go func() { result <- rpc(ctx, cc, nil) }()
					handler := <-entered
					c.end(server, cc)
					requireCode(t, c.want, <-result)
					<-handler.Done()
					require.Equal(t, context.Canceled, handler.Err())
					requireCode(t, c.want, rpc(ctx, cc, nil))
				})
			})
		})
	}
}

func TestGracefulStopFinishesRunningRPCs(t *testing.T) {
	eachForm(t, func(t *testing.T, rpc exchange) {
		ctx, addr, w := testutil.Context(t), sockets.Address(t), defaults().Worker(t)
		impl, entered, release := held()
		server, cc := serveAt(t, w, impl, addr), dial(t, defaults().Worker(t), addr)
		result, stopped := make(chan error), make(chan struct{})
		go func() { result <- rpc(ctx, cc, payload(1<<20)) }()
		<-entered
		go func() { server.GracefulStop(); close(stopped) }()
		for status.Code(cc.Invoke(ctx, "/no/method", nil, nil)) == codes.Unimplemented {
			continue
		}
		requireCode(t, codes.Unavailable, rpc(ctx, cc, nil))

		serveAt(t, w, service{}, addr)
		require.NoError(t, rpc(ctx, cc, nil, grpc.WaitForReady(true)))
		select {
		case <-stopped:
			require.Fail(t, "GracefulStop did not wait")
		default:
		}
		close(release)
		require.NoError(t, <-result)
		<-stopped

		ln, err := w.Listen("127.0.0.1:0")
		require.NoError(t, err)
		require.ErrorIs(t, server.Serve(ln), grpc.ErrServerStopped)
	})
}

func TestAFinishedStreamCanBeReadAfterAReconnection(t *testing.T) {
	ctx, addr, w := testutil.Context(t), sockets.Address(t), defaults().Worker(t)
	server, cc := serveAt(t, w, service{}, addr), dial(t, defaults().Worker(t), addr)
	stream := openDuplex(ctx, t, cc)
	require.NoError(t, stream.Send(&streamRequest{Payload: payload(20_000)}))
	require.NoError(t, stream.CloseSend())
	server.GracefulStop()
	serveAt(t, w, service{}, addr)
	require.NoError(t, byCall(ctx, cc, nil, grpc.WaitForReady(true)))

	r, err := stream.Recv()
	require.NoError(t, err)
	require.NoError(t, checkEcho(payload(20_000), r.Payload))
	_, err = stream.Recv()
	require.Equal(t, io.EOF, err)
}

func TestGracefulRestartsLoseAndRepeatNothing(t *testing.T) {
	ctx, addr, w := testutil.Context(t), sockets.Address(t), defaults().Worker(t)
	cc := dial(t, defaults().Worker(t), addr)
	var made, ran atomic.Int64
	var done atomic.Bool
	callers, ctx := errgroup.WithContext(ctx)
	for _, rpc := range []exchange{byCall, byStream, byCall, byStream} {
		callers.Go(func() (err error) {
			for ; err == nil && !done.Load(); made.Add(1) {
				err = rpc(ctx, cc, nil, grpc.WaitForReady(true))
			}
			return err
		})
	}
	var server *Server
	for i := range 20 {
		if i > 0 {
			server.GracefulStop()
		}
		busy, goal := make(chan struct{}), ran.Load()+20
		server = serveAt(t, w, service{unary: func(context.Context) error {
			if ran.Add(1) == goal {
				close(busy)
			}
			return nil
		}}, addr)
		select {
		case <-busy:
		case <-ctx.Done():
		}
	}
	done.Store(true)
	require.NoError(t, callers.Wait())
	assert.Equal(t, made.Load(), ran.Load())
}

var doomedServer = child.Define("doomed server", func(self *child.Self, addr string) {
	serveAt(self, defaults().Worker(self), service{unary: func(ctx context.Context) error {
		self.Say("running")
		<-ctx.Done()
		return nil
	}}, addr)
	self.Hear()
})

func TestAKilledServerIsUnavailableUntilItReturns(t *testing.T) { outliveAKilledServer(t) }

// With these options, the last RPC starts before the lost endpoint is done.
func TestARetryNeverGetsTheLostConnection(t *testing.T) {
	outliveAKilledServer(t, tagwire.WithDedicatedProgress(), tagwire.WithLogger(logbuf.Slow("disconnected")))
}

func outliveAKilledServer(t *testing.T, opts ...tagwire.Option) {
	eachForm(t, func(t *testing.T, rpc exchange) {
		ctx, addr := testutil.Context(t), sockets.Address(t)
		cc := dial(t, defaults().Worker(t, opts...), addr)
		requireCode(t, codes.Unavailable, rpc(ctx, cc, nil))
		brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		defer cancel()
		requireCode(t, codes.DeadlineExceeded, rpc(brief, cc, nil, grpc.WaitForReady(true)))

		result := make(chan error)
		patient := func() { result <- rpc(ctx, cc, nil, grpc.WaitForReady(true)) }
		go patient()
		server := doomedServer.Start(t, addr)
		server.Expect("running")
		server.Kill()
		requireCode(t, codes.Unavailable, <-result) // it has run, so it is not repeated

		go patient()
		serveAt(t, defaults().Worker(t), service{}, addr)
		require.NoError(t, <-result)
	})
}

func TestASilentServerIsUnavailableUntilItReturns(t *testing.T) {
	if !child.CanStop {
		t.Skip("this system cannot stop a process")
	}
	ctx, addr := testutil.Context(t), sockets.Address(t)
	cc := dial(t, defaults().Worker(t, tagwire.WithPeerTimeout(testutil.Scaled(2*time.Second, 10*time.Second))), addr)
	server, result := doomedServer.Start(t, addr), make(chan error)
	for _, rpc := range []exchange{byCall, byStream} {
		go func() { result <- rpc(ctx, cc, nil, grpc.WaitForReady(true)) }()
		server.Expect("running")
	}
	server.Stop()
	requireCode(t, codes.Unavailable, <-result)
	requireCode(t, codes.Unavailable, <-result)
	brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	requireCode(t, codes.DeadlineExceeded, byCall(brief, cc, nil, grpc.WaitForReady(true)))

	server.Continue()
	requireCode(t, codes.Unimplemented, cc.Invoke(ctx, "/no/method", nil, nil, grpc.WaitForReady(true)))
}

func TestAnotherLayersListenerIsNamed(t *testing.T) {
	ctx := testutil.Context(t)
	ln, err := defaults().Worker(t).Listen("127.0.0.1:0")
	require.NoError(t, err)
	cc, result := dial(t, defaults().Worker(t), ln.Addr().String()), make(chan error)
	go func() { result <- byCall(ctx, cc, nil, grpc.WaitForReady(true)) }()
	ep, err := ln.Accept(ctx)
	require.NoError(t, err)
	require.NoError(t, ep.SetHandlers(nil))
	err = <-result
	requireCode(t, codes.Unavailable, err)
	assert.ErrorContains(t, err, "no grpcwire server")
}

func TestTheProgramsOwnTrafficStaysApart(t *testing.T) {
	ctx, w, other := testutil.Context(t), defaults().Worker(t), defaults().Worker(t)
	require.NoError(t, w.Handle(unaryID, func(_ context.Context, r *tagwire.Request) error { return r.Reply([]byte("own")) }))
	wildcard := w.RecvAsync(ctx, tagwire.Any(), nil)
	impl, entered, _ := held()
	_, addr := serve(t, w, impl)

	brief, cancel := context.WithCancel(ctx)
	openDuplex(brief, t, dial(t, other, addr))
	handler := <-entered
	cancel()
	<-handler.Done()

	plain, err := other.Dial(ctx, addr)
	require.NoError(t, err)
	answer, err := plain.Call(ctx, unaryID, nil, nil)
	require.NoError(t, err)
	assert.Equal(t, "own", string(answer))
	require.NoError(t, plain.Send(ctx, 77, nil))
	info, err := wildcard.Wait()
	require.NoError(t, err)
	assert.EqualValues(t, 77, info.Tag)
}

// closingCodec closes a worker after a message's buffer has been chosen.
type closingCodec struct{ worker *tagwire.Worker }

func (c closingCodec) marshal(_ any, regions *regionPool) (*buffer, error) {
	b := regions.newBuffer(1 << 20)
	c.worker.Abort(io.ErrNoProgress)
	b.bytes = append(b.bytes, 1)
	return b, nil
}

func (closingCodec) unmarshal([]byte, any) error { return nil }

func TestRegions(t *testing.T) {
	testutil.Need(t, "shm")
	ctx, cc := testutil.Context(t), connect(t, testutil.Setup{Transport: "shm"}, service{})
	require.NoError(t, byCall(ctx, cc, nil))
	pool := cc.connections.current.regions
	count := func() int {
		pool.mu.Lock()
		defer pool.mu.Unlock()
		return pool.count
	}
	warm := func() {
		for count() == 0 {
			require.NoError(t, byCall(ctx, cc, payload(1<<20)))
		}
	}
	warm()
	pool.trim()
	pool.trim()
	assert.Zero(t, count(), "idle regions are freed")

	warm()
	f := format{codec: closingCodec{pool.worker}, maxSend: defaultMaxSend}
	_, err := f.encode("", pool)
	requireCode(t, codes.Unavailable, err)
	pool.trim()
	pool.mu.Lock()
	defer pool.mu.Unlock()
	assert.Nil(t, pool.timer, "no timer waits for the region that was lost")
}
