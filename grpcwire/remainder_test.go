package grpcwire

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// lapsing is a context whose deadline passes when its parent is cancelled.
type lapsing struct{ context.Context }

func (lapsing) Value(any) any { return nil }

func (c lapsing) Err() error {
	if c.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

func TestRecvReturnsWhatHadArrivedHoweverTheRPCEnds(t *testing.T) {
	sizes := []int{10, 2 * readAhead, 0}
	header, trailer := metadata.Pairs("header", "h"), metadata.Pairs("trailer", "t")
	interruptions := map[string]codes.Code{"cancel": codes.Canceled, "deadline": codes.DeadlineExceeded, "close": codes.Canceled, "send": codes.ResourceExhausted}
	for how, code := range interruptions {
		for _, outcome := range []string{"ok", "failed", "none"} {
			t.Run(how+"/"+outcome, func(t *testing.T) {
				written := make(chan struct{})
				_, addr := serve(t, defaults().Worker(t), service{duplex: func(stream duplexServer) error {
					assert.NoError(t, stream.SetHeader(header))
					stream.SetTrailer(trailer)
					for _, size := range sizes {
						assert.NoError(t, stream.Send(&streamResponse{Payload: payload(size)}))
					}
					// Once the writer has drained, a call's answer comes behind all that it wrote.
					ss := stream.(*grpc.GenericServerStream[streamRequest, streamResponse]).ServerStream.(*serverStream)
					switch outcome {
					case "ok":
						ss.end(nil)
					case "failed":
						ss.end(status.Error(codes.NotFound, "failed"))
					}
					ss.out.drain()
					close(written)
					<-stream.Context().Done()
					return nil
				}})
				cc, err := NewClient(defaults().Worker(t), addr)
				require.NoError(t, err)
				defer cc.Close()
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				if how == "deadline" {
					ctx = lapsing{ctx}
				}
				var gotHeader, gotTrailer metadata.MD
				finished := make(chan error, 1)
				stream, err := testpb.NewTestServiceClient(cc).FullDuplexCall(ctx, grpc.MaxCallSendMsgSize(1),
					grpc.Header(&gotHeader), grpc.Trailer(&gotTrailer), grpc.OnFinish(func(err error) { finished <- err }))
				require.NoError(t, err)
				wait.Receive(t, testutil.Patience, written)
				require.NoError(t, byCall(testutil.Context(t), cc, nil))

				switch how {
				case "close":
					require.NoError(t, cc.Close())
				case "send":
					require.Error(t, stream.Send(&streamRequest{Payload: payload(10)}))
				default:
					cancel()
				}
				requireCode(t, code, wait.Receive(t, testutil.Patience, finished))
				for _, size := range sizes {
					r, err := stream.Recv()
					require.NoError(t, err)
					require.NoError(t, checkEcho(payload(size), r.Payload))
				}
				for range 2 {
					switch _, err = stream.Recv(); outcome {
					case "ok":
						require.Equal(t, io.EOF, err)
					case "failed":
						requireCode(t, codes.NotFound, err)
					default:
						requireCode(t, code, err)
					}
				}
				assert.Equal(t, header["header"], gotHeader["header"])
				assert.Equal(t, outcome != "none", len(gotTrailer) > 0)
				assert.Equal(t, gotTrailer, stream.Trailer())
			})
		}
	}
}

func TestACancelledStreamEndsThoughItsServerFloods(t *testing.T) {
	cc := connect(t, defaults(), service{duplex: func(stream duplexServer) error {
		for {
			if err := stream.Send(&streamResponse{Payload: payload(1000)}); err != nil {
				return err
			}
		}
	}})
	for range 20 {
		ctx, cancel := context.WithCancel(testutil.Context(t))
		stream := openDuplex(ctx, t, cc)
		r, err := stream.Recv()
		for time.AfterFunc(0, cancel); err == nil; r, err = stream.Recv() {
			require.NoError(t, checkEcho(payload(1000), r.Payload))
		}
		requireCode(t, codes.Canceled, err)
	}
}

// late is a context whose timer has yet to fire, as on a busy host.
type late struct {
	context.Context
	deadline time.Time
}

func (c late) Deadline() (time.Time, bool) { return c.deadline, true }

func TestAHandlersAnswerToItsDeadlineIsNoCleanEnd(t *testing.T) {
	cc := connect(t, defaults(), service{duplex: func(stream duplexServer) error {
		_, _ = stream.Recv() // after which it writes for itself, ahead of its timer
		for !expired(stream.Context()) {
			continue
		}
		return nil
	}})
	require.NoError(t, byCall(testutil.Context(t), cc, nil))
	for range 20 {
		stream, err := testpb.NewTestServiceClient(cc).FullDuplexCall(late{testutil.Context(t), time.Now().Add(10 * time.Millisecond)})
		if err == nil {
			_ = stream.Send(&streamRequest{})
			_, err = stream.Recv()
		}
		requireCode(t, codes.DeadlineExceeded, err)
	}
}

// As in gRPC, the sender may read them then, while another goroutine receives.
func TestAFailedSendIsTheLastToWriteTheCallOptions(t *testing.T) {
	written := make(chan struct{})
	cc := connect(t, defaults(), service{duplex: func(stream duplexServer) error {
		assert.NoError(t, stream.SendHeader(metadata.Pairs("header", "h")))
		stream.(*grpc.GenericServerStream[streamRequest, streamResponse]).ServerStream.(*serverStream).out.drain()
		close(written)
		<-stream.Context().Done()
		return nil
	}})
	var header metadata.MD
	stream, err := testpb.NewTestServiceClient(cc).FullDuplexCall(t.Context(), grpc.MaxCallSendMsgSize(1), grpc.Header(&header))
	require.NoError(t, err)
	wait.Receive(t, testutil.Patience, written)
	require.NoError(t, byCall(testutil.Context(t), cc, nil))
	require.Error(t, stream.Send(&streamRequest{Payload: payload(10)}))
	header = metadata.MD{"mine": nil}
	_, err = stream.Recv()
	requireCode(t, codes.ResourceExhausted, err)
	require.Contains(t, header, "mine")
}

func TestCallOptionsAreWrittenBeforeOnFinishAndNeverAfter(t *testing.T) {
	written := make(chan struct{})
	cc := connect(t, defaults(), service{duplex: func(stream duplexServer) error {
		assert.NoError(t, stream.SetHeader(metadata.Pairs("header", "h")))
		stream.SetTrailer(metadata.Pairs("trailer", "t"))
		for _, size := range []int{10, 2 * readAhead, 10} {
			assert.NoError(t, stream.Send(&streamResponse{Payload: payload(size)}))
		}
		ss := stream.(*grpc.GenericServerStream[streamRequest, streamResponse]).ServerStream.(*serverStream)
		ss.end(nil)
		ss.out.drain()
		written <- struct{}{}
		return nil
	}})
	for i := range 40 {
		ctx, cancel := context.WithCancel(testutil.Context(t))
		var header, trailer metadata.MD
		finished, received := make(chan struct{}), make(chan error, 1)
		stream, err := testpb.NewTestServiceClient(cc).FullDuplexCall(ctx, grpc.Header(&header), grpc.Trailer(&trailer), grpc.OnFinish(func(error) { close(finished) }))
		require.NoError(t, err)
		wait.Receive(t, testutil.Patience, written)
		require.NoError(t, byCall(ctx, cc, nil))
		for range i % 4 {
			_, err = stream.Recv()
			require.NoError(t, err)
		}
		cancel()
		go func() {
			if i < 20 { // the others receive while the RPC finishes
				<-finished
			}
			for err == nil {
				_, err = stream.Recv()
			}
			received <- err
		}()
		wait.Receive(t, testutil.Patience, finished)
		assert.Equal(t, []string{"h"}, header["header"])
		assert.Equal(t, []string{"t"}, trailer["trailer"])
		header, trailer = nil, nil
		require.Equal(t, io.EOF, wait.Receive(t, testutil.Patience, received))
		require.Nil(t, header)
		require.Nil(t, trailer)
	}
}
