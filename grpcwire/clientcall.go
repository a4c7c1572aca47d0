package grpcwire

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tagwire/tagwire"
)

var (
	errNoResponse    = status.Error(codes.Internal, "cardinality violation: received no response message from non-server-streaming RPC")
	errManyResponses = status.Error(codes.Internal, "cardinality violation: expected <EOF> for non server-streaming RPCs, but received another message")

	// errNeedsStream says that a call cannot carry an RPC, which has not run.
	errNeedsStream = errors.New("the RPC needs a stream")
)

// invoke is the grpc.UnaryInvoker at the end of the interceptors.
func (cc *ClientConn) invoke(ctx context.Context, method string, req, reply any, _ *grpc.ClientConn, opts ...grpc.CallOption) error {
	var r clientRPC
	err := r.prepare(ctx, cc, method, opts)
	if err == nil {
		err = r.call(ctx, req, reply)
	}
	if errors.Is(err, errNeedsStream) {
		return invokeOnStream(ctx, r, req, reply)
	}
	err = r.explain(ctx, err)
	r.report(err)
	return err
}

func invokeOnStream(ctx context.Context, r clientRPC, req, reply any) error {
	stream, err := startStream(ctx, r, &grpc.StreamDesc{})
	if err != nil {
		return err
	}
	if err := stream.SendMsg(req); err != nil {
		return err
	}
	return stream.RecvMsg(reply)
}

func (r *clientRPC) call(ctx context.Context, req, reply any) (err error) {
	for range maxAttempts {
		if err = r.tryCall(ctx, req, reply); !errors.Is(err, errRefused) {
			break
		}
		r.cc.connections.retire(r.conn)
	}
	return err
}

func (r *clientRPC) tryCall(ctx context.Context, req, reply any) (err error) {
	if r.conn, err = r.cc.connections.acquire(ctx, r.waitForReady); err != nil {
		return err
	}
	defer r.cc.connections.release(r.conn)
	defer r.conn.calls.Add(-1)
	if r.conn.calls.Add(1) > maxCalls {
		return errNeedsStream
	}
	answer, err := r.exchange(ctx, req)
	if err != nil {
		return err
	}
	defer answer.Release()
	return r.takeReply(answer.Data, reply)
}

func (r *clientRPC) exchange(ctx context.Context, req any) (answer tagwire.Message, err error) {
	request, err := r.encodeRequest(ctx, false)
	if err != nil {
		return answer, err
	}
	defer request.free()
	if len(request.bytes) > tagwire.MaxHeader {
		return answer, errNeedsStream
	}
	message, err := r.format.encode(req, r.conn.regions)
	if err != nil {
		return answer, err
	}
	defer message.free()
	answer, err = r.conn.ep.CallMessage(ctx, unaryID, request.bytes, message.bytes)
	if errors.Is(err, tagwire.ErrRetry) {
		return answer, fmt.Errorf("%w: %w", errRefused, err)
	}
	return answer, err
}

func (r *clientRPC) takeReply(answer []byte, reply any) error {
	var o outcome
	message, err := o.parseReply(answer)
	switch {
	case err != nil:
		return err
	case o.flags&refused != 0:
		return errRefused
	case o.flags&needsStream != 0:
		return errNeedsStream
	}
	r.header, r.hasHeader = o.header, o.flags&hasHeader != 0
	r.setTrailer(o.trailer)
	switch {
	case o.status != nil:
		return o.status.Err()
	case o.flags&hasMessage == 0:
		return errNoResponse
	}
	return r.format.decode(message, reply)
}
