package grpcwire

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tagwire/tagwire"
)

// clientRPC is what an RPC has at the client, whether a call or a stream carries it.
type clientRPC struct {
	cc      *ClientConn
	opts    []grpc.CallOption
	request request // without the metadata of credentials, which depends on the connection
	format  format

	waitForReady bool
	credentials  credentials.PerRPCCredentials // of this RPC alone, or nil
	ownAuthority bool                          // a call option has set it

	conn            *connection // that it last tried, or nil
	header, trailer metadata.MD
	hasHeader       bool
}

// errRefused wraps the error of an attempt that no handler has seen.
var errRefused = errors.New("the server takes no more RPCs")

// prepare does all that needs no connection. Whatever it returns, report must follow.
func (r *clientRPC) prepare(ctx context.Context, cc *ClientConn, method string, opts []grpc.CallOption) error {
	r.cc, r.opts = cc, opts
	r.request = request{method: method, authority: cc.options.authority, userAgent: cc.options.userAgent}
	r.format = format{maxSend: defaultMaxSend, maxRecv: defaultMaxRecv}
	if err := r.applyOptions(); err != nil {
		return err
	}
	r.request.maxReply = r.format.maxRecv
	r.request.md, _ = metadata.FromOutgoingContext(ctx)
	if err := checkMetadata(r.request.md); err != nil {
		return err
	}
	return ctx.Err()
}

// encodeRequest returns the request for r.conn, in a buffer that the caller owns.
func (r *clientRPC) encodeRequest(ctx context.Context, forStream bool) (*buffer, error) {
	request := r.request
	if err := r.authenticate(ctx, &request); err != nil {
		return nil, err
	}
	if deadline, ok := ctx.Deadline(); ok && forStream {
		request.timeout = max(time.Until(deadline), 1)
	}
	b := newBuffer(0)
	b.bytes = request.append(b.bytes)
	if err := checkMetadataSize(len(b.bytes)); err != nil {
		return nil, err
	}
	return b, nil
}

// copyHeader returns nil if the server has sent no header.
func (r *clientRPC) copyHeader() metadata.MD {
	if !r.hasHeader {
		return nil
	}
	return withValue(r.header.Copy(), "content-type", r.request.contentType())
}

// setTrailer follows any header. Without one, gRPC has the content type in the trailer.
func (r *clientRPC) setTrailer(md metadata.MD) {
	if r.trailer = md; !r.hasHeader {
		r.trailer = withValue(md, "content-type", r.request.contentType())
	}
}

// explain turns an error of the transport or of ctx into a status. It leaves a status alone.
// It retires a connection that is lost, since a retry may come before its endpoint's Err says so.
func (r *clientRPC) explain(ctx context.Context, err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	if r.conn != nil && errors.Is(err, tagwire.ErrPeerLost) {
		r.cc.connections.retire(r.conn)
	}
	code, cause := codes.Unavailable, contextError(ctx)
	failure, failed := errors.AsType[*tagwire.CallError](err)
	switch {
	case r.cc.connections.ctx.Err() != nil:
		return status.Error(codes.Canceled, "grpc: "+errClientClosed.Error())
	case cause != nil && r.conn != nil:
		return status.FromContextError(cause).Err()
	case cause != nil: // err says why there is no connection
		code = status.FromContextError(cause).Code()
	case errors.Is(err, tagwire.ErrTooLarge):
		code = codes.ResourceExhausted
	case failed && failure.Code == tagwire.CodePanic:
		return errPanicked
	}
	return status.Error(code, err.Error())
}

// contextError is ctx.Err, without the wait for a timer. The peer's may fire first.
func contextError(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if expired(ctx) {
		return context.DeadlineExceeded
	}
	return nil
}

func expired(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) <= 0
}
