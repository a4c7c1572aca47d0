package grpcwire

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

func openDuplex(ctx context.Context, t *testing.T, cc *ClientConn) testpb.TestService_FullDuplexCallClient {
	stream, err := testpb.NewTestServiceClient(cc).FullDuplexCall(ctx)
	require.NoError(t, err)
	return stream
}

func TestAnUnreadStreamHoldsUpOnlyItsSender(t *testing.T) {
	const messages, size = 2000, 5000
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		var sent atomic.Int64
		ctx, cc := testutil.Context(t), connect(t, s, service{duplex: func(stream duplexServer) error {
			for i := range messages {
				if err := stream.Send(&streamResponse{Payload: payload(size + i)}); err != nil {
					return err
				}
				sent.Add(1)
			}
			return nil
		}})
		stream := openDuplex(ctx, t, cc)
		for i := 0; i < 200 || sent.Load() == 0; i++ {
			require.NoError(t, byCall(ctx, cc, nil))
		}
		assert.Less(t, sent.Load()*size, int64(2*maxQueued))
		for i := range messages {
			r, err := stream.Recv()
			require.NoError(t, err)
			require.NoError(t, checkEcho(payload(size+i), r.Payload))
		}
		_, err := stream.Recv()
		require.Equal(t, io.EOF, err)
		require.Error(t, stream.Context().Err())
	})
}

// gRPC lets a client get this far ahead of an echo, whatever the size of its messages.
func TestAClientMaySendBeforeItReceives(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		cc := connect(t, s, service{})
		for size, count := range map[int]int{1 << 20: 3, 1000: 250} {
			stream, p := openDuplex(testutil.Context(t), t, cc), payload(size)
			for range count {
				require.NoError(t, stream.Send(&streamRequest{Payload: p}))
			}
			for range count {
				r, err := stream.Recv()
				require.NoError(t, err)
				require.NoError(t, checkEcho(p, r.Payload))
			}
		}
	})
}

func TestAServerMayEndWhileItsClientSends(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		release := make(chan struct{})
		stream := openDuplex(testutil.Context(t), t, connect(t, s, service{duplex: func(stream duplexServer) error {
			assert.NoError(t, stream.SendHeader(metadata.Pairs("early", "yes")))
			<-release
			return status.Error(codes.PermissionDenied, "enough")
		}}))
		header, err := stream.Header()
		require.NoError(t, err)
		assert.Equal(t, []string{"yes"}, header.Get("early"))
		close(release)
		for err == nil {
			err = stream.Send(&streamRequest{Payload: payload(50_000)})
		}
		require.Equal(t, io.EOF, err)
		for range 2 {
			_, err = stream.Recv()
			requireCode(t, codes.PermissionDenied, err)
		}
	})
}

func TestCancellingIsNoHalfClose(t *testing.T) {
	received := make(chan error)
	cc := connect(t, defaults(), service{duplex: func(stream duplexServer) error {
		received <- nil
		_, err := stream.Recv()
		received <- err
		return err
	}})
	ctx, cancel := context.WithCancel(testutil.Context(t))
	openDuplex(ctx, t, cc)
	<-received
	cancel()
	requireCode(t, codes.Canceled, <-received)
}

func TestCardinality(t *testing.T) {
	const unary, duplex = testpb.TestService_UnaryCall_FullMethodName, testpb.TestService_FullDuplexCall_FullMethodName
	ctx, cc := testutil.Context(t), connect(t, defaults(), service{})
	run := func(method string, requests int) error {
		stream, err := cc.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, method)
		require.NoError(t, err)
		for range requests {
			_ = stream.SendMsg(&streamRequest{}) // RecvMsg reports a failure
		}
		require.NoError(t, stream.CloseSend())
		return stream.RecvMsg(&streamResponse{})
	}
	assert.NoError(t, run(unary, 1))
	assert.NoError(t, cc.Invoke(ctx, duplex, &streamRequest{}, &streamResponse{}))
	assert.ErrorIs(t, run(unary, 0), errNoRequest)
	assert.ErrorIs(t, run(testpb.TestService_StreamingOutputCall_FullMethodName, 2), errManyRequests)
	assert.ErrorIs(t, run(duplex, 0), errNoResponse)
	assert.ErrorIs(t, run(duplex, 2), errManyResponses)

	stream := openDuplex(ctx, t, cc)
	require.NoError(t, stream.CloseSend())
	assert.ErrorIs(t, stream.Send(&streamRequest{}), errSendEnded)
}

func TestHealthAndReflection(t *testing.T) {
	ctx, server, checks := testutil.Context(t), NewServer(defaults().Worker(t)), health.NewServer()
	healthpb.RegisterHealthServer(server, checks)
	reflection.Register(server)
	cc := dial(t, defaults().Worker(t), start(t, server, "127.0.0.1:0"))

	watch, err := healthpb.NewHealthClient(cc).Watch(ctx, &healthpb.HealthCheckRequest{})
	require.NoError(t, err)
	for _, want := range []healthpb.HealthCheckResponse_ServingStatus{healthpb.HealthCheckResponse_SERVING, healthpb.HealthCheckResponse_NOT_SERVING} {
		r, err := watch.Recv()
		require.NoError(t, err)
		require.Equal(t, want, r.Status)
		checks.Shutdown()
	}

	info, err := reflectionpb.NewServerReflectionClient(cc).ServerReflectionInfo(ctx)
	require.NoError(t, err)
	require.NoError(t, info.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}}))
	r, err := info.Recv()
	require.NoError(t, err)
	assert.Equal(t, "grpc.health.v1.Health", r.GetListServicesResponse().GetService()[0].Name)
	assert.Contains(t, server.GetServiceInfo()["grpc.health.v1.Health"].Methods, grpc.MethodInfo{Name: "Watch", IsServerStream: true})
}

// A sender that writes for itself must not wait for a full window.
func TestADirectWriteGivesWayToTheQueue(t *testing.T) {
	a, b := defaults().Pair(t)
	stream, err := a.OpenStream(testutil.Context(t))
	require.NoError(t, err)
	var w frameWriter
	w.init(stream)
	defer w.close()
	const frames, size = 10, 10_000
	for i := range frames {
		message := newBuffer(size)
		message.bytes = append(message.bytes, testutil.Pattern(uint64(i), size)...)
		w.awaited.Store(true)
		w.send(frameMessage, message)
	}
	accepted, err := b.Streams().Accept()
	require.NoError(t, err)
	require.NoError(t, accepted.SetDeadline(time.Now().Add(testutil.Patience)))
	r := newFrameReader(accepted)
	for i := range frames {
		_, got, err := r.next(size)
		require.NoError(t, err)
		testutil.SameBytes(t, testutil.Pattern(uint64(i), size), got)
	}
}

func TestRecvRepeatsItsErrorAfterAnOversizeMessage(t *testing.T) {
	recvTwice := func(stream interface{ RecvMsg(any) error }) {
		for range 2 {
			assert.Equal(t, codes.ResourceExhausted, status.Code(stream.RecvMsg(&streamRequest{})))
		}
	}
	done := make(chan struct{})
	strict := connect(t, defaults(), service{duplex: func(stream duplexServer) error {
		defer close(done)
		recvTwice(stream)
		return nil
	}}, MaxRecvMsgSize(1000))
	for _, cc := range []*ClientConn{strict, connect(t, defaults(), service{})} {
		stream, err := testpb.NewTestServiceClient(cc).FullDuplexCall(testutil.Context(t), grpc.MaxCallRecvMsgSize(1000))
		require.NoError(t, err)
		require.NoError(t, stream.Send(&streamRequest{Payload: payload(2000)}))
		recvTwice(stream)
	}
	wait.Receive(t, testutil.Patience, done)
}
