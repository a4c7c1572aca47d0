package grpcwire

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"runtime/debug"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/grpclog"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// serverStream is the grpc.ServerStream of an RPC that a stream carries.
type serverStream struct {
	rpc    serverRPC
	out    frameWriter
	cancel context.CancelFunc // of the handler's context

	// The goroutine that receives owns these.
	in          frameReader
	clientEnded bool
	recvErr     error // kept, since it ends the context, whose error would hide it
}

var (
	errNoRequest    = status.Error(codes.Internal, "cardinality violation: received no request message from non-client-streaming RPC")
	errManyRequests = status.Error(codes.Internal, "cardinality violation: received multiple request messages for non-client-streaming RPC")
)

// serveStream runs a stream's RPC, and returns once its outcome has left, or ctx has ended.
func (s *session) serveStream(ctx context.Context, stream net.Conn, number uint64) {
	ss := &serverStream{in: newFrameReader(stream)}
	ss.rpc.session, ss.rpc.out = s, &ss.out
	ss.out.init(stream)
	defer ss.out.close()

	accepted := newBuffer(0)
	accepted.bytes = binary.AppendUvarint(accepted.bytes, number)
	ss.out.awaited.Store(true)
	ss.out.send(frameAccepted, accepted)
	err := ss.readRequest()

	if timeout := ss.rpc.request.timeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	defer context.AfterFunc(ctx, ss.out.close)()
	defer ss.out.drain()
	ss.rpc.Context, ss.cancel = context.WithCancel(ctx)
	if err != nil {
		ss.end(err)
		return
	}
	ss.run()
}

func (ss *serverStream) readRequest() error {
	defer ss.in.release()
	kind, payload, err := ss.in.next(0)
	if err != nil {
		return err
	}
	if kind != frameRequest {
		return errMalformed
	}
	return ss.rpc.prepare(payload)
}

// run contains a panic, as the worker does that of a call.
func (ss *serverStream) run() {
	err := errPanicked
	defer func() {
		if reason := recover(); reason != nil {
			grpclog.Errorf("grpcwire: the handler of %q panicked: %v\n%s", ss.rpc.Method(), reason, debug.Stack())
		}
		ss.end(err)
	}()
	err = ss.handle()
}

func (ss *serverStream) handle() error {
	server, m := ss.rpc.session.server, ss.rpc.method
	switch {
	case m.unary != nil:
		response, err := m.unary(m.service, &ss.rpc, ss.RecvMsg, server.unaryInterceptor)
		if err != nil {
			return err
		}
		return ss.SendMsg(response)
	case server.streamInterceptor != nil:
		info := &grpc.StreamServerInfo{FullMethod: ss.rpc.Method(), IsClientStream: m.clientStreams, IsServerStream: m.serverStreams}
		return server.streamInterceptor(m.service, ss, info, m.stream)
	}
	return m.stream(m.service, ss)
}

// end sends the outcome, unless that has been done, and ends the handler's context.
func (ss *serverStream) end(err error) {
	defer ss.cancel()
	r := &ss.rpc
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended {
		return
	}
	if r.ended = true; expired(r) { // the client may read this before its own timer fires
		err = status.FromContextError(context.DeadlineExceeded).Err()
	}
	if len(r.header) > 0 {
		if tooLarge := r.sendHeader(); tooLarge != nil {
			err = tooLarge
		}
	}
	b := newBuffer(0)
	b.bytes = (&outcome{status: statusOf(err), trailer: r.trailer}).append(b.bytes)
	ss.out.send(frameEnd, b)
}

// fail ends the RPC for an error of SendMsg or RecvMsg, whatever the handler does with it.
// One that is no status is the stream's own: the client has gone, or has been cut off.
func (ss *serverStream) fail(err error) error {
	if _, ok := status.FromError(err); ok {
		ss.end(err)
		return err
	}
	if !expired(&ss.rpc) {
		ss.cancel()
	}
	return status.FromContextError(contextError(&ss.rpc)).Err()
}

func (ss *serverStream) Context() context.Context { return &ss.rpc }

// SetHeader checks md. As in gRPC, grpc.SetHeader and SetTrailer refuse nothing.
func (ss *serverStream) SetHeader(md metadata.MD) error {
	if err := checkMetadata(md); err != nil {
		return err
	}
	return ss.rpc.SetHeader(md)
}

func (ss *serverStream) SendHeader(md metadata.MD) error {
	if err := checkMetadata(md); err != nil {
		return err
	}
	return ss.rpc.SendHeader(md)
}

func (ss *serverStream) SetTrailer(md metadata.MD) {
	_ = ss.rpc.SetTrailer(md) // gRPC gives no way to say that it is too late
}

func (ss *serverStream) SendMsg(message any) error {
	if err := ss.rpc.Err(); err != nil {
		return status.FromContextError(err).Err()
	}
	if err := ss.send(message); err != nil {
		return ss.fail(err)
	}
	return nil
}

func (ss *serverStream) send(message any) error {
	if !ss.out.awaitRoom() {
		return io.ErrClosedPipe
	}
	r := &ss.rpc
	b, err := r.format.encode(message, nil)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended {
		return errRPCEnded
	}
	if err := r.sendHeader(); err != nil {
		return err
	}
	ss.out.send(frameMessage, b)
	return nil
}

func (ss *serverStream) RecvMsg(message any) error {
	if ss.clientEnded {
		return io.EOF
	}
	if ss.recvErr != nil {
		return ss.recvErr
	}
	if err := ss.rpc.Err(); err != nil {
		return status.FromContextError(err).Err()
	}
	received, err := ss.receive(message)
	switch {
	case err != nil:
		ss.recvErr = ss.fail(err)
		return ss.recvErr
	case !received:
		return io.EOF
	}
	return nil
}

func (ss *serverStream) receive(message any) (received bool, err error) {
	defer ss.in.release()
	single := !ss.rpc.method.clientStreams
	payload, err := ss.nextMessage()
	switch {
	case err != nil:
		return false, err
	case ss.clientEnded && single:
		return false, errNoRequest
	case ss.clientEnded:
		return false, nil
	}
	if err := ss.rpc.format.decode(payload, message); err != nil {
		return false, err
	}
	// As in gRPC, a unary handler does not wait for the client to end.
	if single && ss.rpc.method.unary == nil {
		if _, err = ss.nextMessage(); err == nil && !ss.clientEnded {
			err = errManyRequests
		}
	}
	return true, err
}

// nextMessage returns a message's payload, or else sets clientEnded.
func (ss *serverStream) nextMessage() ([]byte, error) {
	kind, payload, err := ss.in.next(ss.rpc.format.maxRecv)
	switch {
	case err != nil:
		return nil, err
	case kind == frameEnd:
		ss.clientEnded = true
	case kind == frameMessage:
		ss.out.awaited.Store(ss.in.caughtUp())
	default:
		return nil, errMalformed
	}
	return payload, nil
}
