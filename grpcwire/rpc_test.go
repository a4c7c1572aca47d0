package grpcwire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tagwire/tagwire/internal/testutil"
)

// exchange makes one RPC with one message, and checks the echo.
type exchange func(ctx context.Context, cc grpc.ClientConnInterface, p *testpb.Payload, opts ...grpc.CallOption) error

func byCall(ctx context.Context, cc grpc.ClientConnInterface, p *testpb.Payload, opts ...grpc.CallOption) error {
	r, err := testpb.NewTestServiceClient(cc).UnaryCall(ctx, &unaryRequest{Payload: p}, opts...)
	if err != nil {
		return err
	}
	return checkEcho(p, r.Payload)
}

func byStream(ctx context.Context, cc grpc.ClientConnInterface, p *testpb.Payload, opts ...grpc.CallOption) error {
	stream, err := testpb.NewTestServiceClient(cc).FullDuplexCall(ctx, opts...)
	if err != nil {
		return err
	}
	if err := stream.Send(&streamRequest{Payload: p}); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	_ = stream.CloseSend()
	r, err := stream.Recv()
	if err != nil {
		return err
	}
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		return errors.Join(errors.New("the stream did not end"), err)
	}
	return checkEcho(p, r.Payload)
}

func checkEcho(sent, got *testpb.Payload) error {
	if !bytes.Equal(sent.GetBody(), got.GetBody()) {
		return errors.New("the echo differs")
	}
	return nil
}

func eachForm(t *testing.T, test func(t *testing.T, rpc exchange)) {
	t.Run("call", func(t *testing.T) { test(t, byCall) })
	t.Run("stream", func(t *testing.T) { test(t, byStream) })
}

func TestMessagesOfEverySizeAtOnce(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		ctx, cc := testutil.Context(t), connect(t, s, service{})
		var callers errgroup.Group
		for _, size := range []int{0, 1, 600, readAhead - 6, readAhead, maxCopied, 70_000, maxInHeap - 8, maxInHeap, 1 << 20, defaultMaxRecv - 10} {
			p := payload(size)
			callers.Go(func() error { return errors.Join(byCall(ctx, cc, p), byCall(ctx, cc, p), byStream(ctx, cc, p)) })
		}
		callers.Go(func() error { return byStream(ctx, cc, payload(100_000), grpc.UseCompressor(gzip.Name)) })
		callers.Go(func() error { return byCall(ctx, cc, payload(maxInHeap*2), grpc.UseCompressor(gzip.Name)) })
		require.NoError(t, callers.Wait())
	})
}

func TestSizeLimits(t *testing.T) {
	const huge = 1<<maxBufferLog + 1000
	eachForm(t, func(t *testing.T, rpc exchange) {
		ctx := testutil.Context(t)
		zeros := &testpb.Payload{Body: make([]byte, 2000)}
		plain := connect(t, defaults(), service{})
		for name, c := range map[string]struct {
			cc   *ClientConn
			p    *testpb.Payload
			opts []grpc.CallOption
		}{
			"default":         {plain, payload(defaultMaxRecv), nil},
			"client sends":    {plain, zeros, []grpc.CallOption{grpc.MaxCallSendMsgSize(1000)}},
			"client receives": {plain, zeros, []grpc.CallOption{grpc.MaxCallRecvMsgSize(1000)}},
			"client inflates": {plain, zeros, []grpc.CallOption{grpc.MaxCallRecvMsgSize(1000), grpc.UseCompressor(gzip.Name)}},
			"server sends":    {connect(t, defaults(), service{}, MaxSendMsgSize(1000)), zeros, nil},
			"server inflates": {connect(t, defaults(), service{}, MaxRecvMsgSize(1000)), zeros, []grpc.CallOption{grpc.UseCompressor(gzip.Name)}},
		} {
			assert.Equal(t, codes.ResourceExhausted, status.Code(rpc(ctx, c.cc, c.p, c.opts...)), name)
			assert.NoError(t, rpc(ctx, c.cc, payload(900), c.opts...), name)
		}
		exact := proto.Size(&unaryResponse{Payload: zeros})
		require.NoError(t, rpc(ctx, plain, zeros, grpc.MaxCallRecvMsgSize(exact)))
		require.NoError(t, rpc(ctx, connect(t, defaults(), service{}, MaxRecvMsgSize(2*huge)), payload(huge), grpc.MaxCallRecvMsgSize(2*huge)))
	})
}

func TestMetadataTravelsBothWays(t *testing.T) {
	eachForm(t, func(t *testing.T, rpc exchange) {
		_, addr := serve(t, defaults().Worker(t), service{unary: func(ctx context.Context) error {
			md, _ := metadata.FromIncomingContext(ctx)
			client, _ := peer.FromContext(ctx)
			method, _ := grpc.Method(ctx)
			seen := metadata.Pairs("seen", md.Get(":authority")[0], "seen", md.Get("user-agent")[0], "seen", client.LocalAddr.String())
			assert.Contains(t, method, "/grpc.testing.TestService/")
			assert.NoError(t, errors.Join(grpc.SetHeader(ctx, md), grpc.SendHeader(ctx, seen), grpc.SetTrailer(ctx, md), grpc.SetTrailer(ctx, seen)))
			assert.Error(t, grpc.SetHeader(ctx, seen))
			return nil
		}})
		cc := dial(t, defaults().Worker(t), addr, WithUserAgent("tester/1"), WithAuthority("example"))
		for _, value := range []string{"", "\x00\xff", strings.Repeat("\x80", 100_000)} {
			ctx := metadata.AppendToOutgoingContext(testutil.Context(t), "Key-Bin", value, "key-bin", "second", ":authority", "forged")
			var header, trailer metadata.MD
			var server peer.Peer
			require.NoError(t, rpc(ctx, cc, nil, grpc.Header(&header), grpc.Trailer(&trailer), grpc.Peer(&server)))
			want := metadata.MD{"key-bin": {value, "second"}, "seen": {"example", "tester/1 grpcwire", addr}}
			assert.Equal(t, want, trailer)
			assert.Equal(t, withValue(want, "content-type", "application/grpc"), header)
			assert.Equal(t, addr, server.Addr.String())
		}
		for key, value := range map[string]string{"a b": "c", "text": "\n", "large": strings.Repeat("x", maxMetadata)} {
			requireCode(t, codes.Internal, rpc(metadata.AppendToOutgoingContext(testutil.Context(t), key, value), cc, nil))
		}
	})
}

func TestStatuses(t *testing.T) {
	detailed, err := status.New(codes.NotFound, strings.Repeat("long\n☺", 1000)).WithDetails(payload(10), payload(2000))
	require.NoError(t, err)
	eachForm(t, func(t *testing.T, rpc exchange) {
		failures := make(chan error, 1)
		cc := connect(t, defaults(), service{unary: func(ctx context.Context) error {
			assert.NoError(t, grpc.SetTrailer(ctx, metadata.Pairs("why", "test")))
			if err := <-failures; err != nil {
				return err
			}
			panic("on purpose")
		}})
		for failure, want := range map[error]*status.Status{
			detailed.Err():           detailed,
			errors.New("plain \xff"): status.New(codes.Unknown, "plain \uFFFD"),
			context.DeadlineExceeded: status.New(codes.DeadlineExceeded, "context deadline exceeded"),
			status.Error(99, ""):     status.New(99, ""),
		} {
			var header, trailer metadata.MD
			var finished []error
			failures <- failure
			err := rpc(testutil.Context(t), cc, nil, grpc.Header(&header), grpc.Trailer(&trailer), grpc.OnFinish(func(err error) { finished = append(finished, err) }))
			assert.True(t, proto.Equal(want.Proto(), status.Convert(err).Proto()), "%v", err)
			assert.Nil(t, header)
			assert.Equal(t, metadata.Pairs("why", "test", "content-type", "application/grpc"), trailer)
			assert.Equal(t, []error{err}, finished)
		}
		for _, failure := range []error{nil, errors.New(strings.Repeat("x", maxMetadata))} {
			failures <- failure
			requireCode(t, codes.Internal, rpc(testutil.Context(t), cc, nil))
		}
	})
}

func TestDeadlinesAndCancellationReachTheHandler(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		eachForm(t, func(t *testing.T, rpc exchange) {
			entered := make(chan context.Context, 1)
			cc := connect(t, s, service{unary: func(ctx context.Context) error {
				entered <- ctx
				<-ctx.Done()
				return ctx.Err()
			}})
			ctx, cancel := context.WithCancel(testutil.Context(t))
			result := make(chan error, 1)
			go func() { result <- rpc(ctx, cc, payload(1<<20)) }() // which fills a stream that nobody reads
			handler := <-entered
			cancel()
			requireCode(t, codes.Canceled, <-result)
			select {
			case <-handler.Done():
				require.Equal(t, context.Canceled, handler.Err())
			case <-testutil.Context(t).Done():
				require.Fail(t, "the handler was not cancelled")
			}

			for timeout := 10 * time.Millisecond; ; timeout *= 2 { // until one outlasts the way there
				ctx, cancel := context.WithTimeout(testutil.Context(t), timeout)
				requireCode(t, codes.DeadlineExceeded, rpc(ctx, cc, nil))
				cancel()
				if len(entered) > 0 {
					break
				}
			}
			handler = <-entered
			<-handler.Done()
			require.Equal(t, context.DeadlineExceeded, handler.Err())
		})
	})
}

func TestRPCsThatWaitForEachOtherPassTheHandlerLimit(t *testing.T) {
	const rpcs = 400
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		ctx := testutil.Context(t)
		var barrier sync.WaitGroup
		barrier.Add(rpcs)
		cc := connect(t, s, service{unary: func(context.Context) error {
			barrier.Done()
			barrier.Wait()
			return nil
		}})
		var callers errgroup.Group
		for i := range rpcs {
			callers.Go(func() error { return byCall(ctx, cc, payload(i)) })
		}
		require.NoError(t, callers.Wait())
	})
}

func TestMaxConcurrentStreams(t *testing.T) {
	eachForm(t, func(t *testing.T, rpc exchange) {
		ctx, cc := testutil.Context(t), connect(t, defaults(), service{}, MaxConcurrentStreams(1))
		first, cancel := context.WithCancel(ctx)
		defer cancel()
		_, err := testpb.NewTestServiceClient(cc).FullDuplexCall(first)
		require.NoError(t, err)
		brief, stop := context.WithTimeout(ctx, 20*time.Millisecond)
		defer stop()
		requireCode(t, codes.DeadlineExceeded, rpc(brief, cc, nil))
		cancel()
		require.NoError(t, rpc(ctx, cc, nil))
	})
}
