package grpcwire

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/tagwire/tagwire"
)

// newStream is the grpc.Streamer at the end of the interceptors.
func (cc *ClientConn) newStream(ctx context.Context, desc *grpc.StreamDesc, _ *grpc.ClientConn, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	var r clientRPC
	if err := r.prepare(ctx, cc, method, opts); err != nil {
		err = r.explain(ctx, err)
		r.report(err)
		return nil, err
	}
	return startStream(ctx, r, desc)
}

// startStream takes over a prepared RPC, and the duty to report it.
func startStream(ctx context.Context, r clientRPC, desc *grpc.StreamDesc) (_ grpc.ClientStream, err error) {
	for range maxAttempts {
		cs := &clientStream{rpc: r, clientStreams: desc.ClientStreams, serverStreams: desc.ServerStreams}
		if err = cs.open(ctx); err == nil {
			return cs, nil
		}
		if r.conn = cs.rpc.conn; !errors.Is(err, errRefused) || contextError(ctx) != nil {
			break
		}
		r.cc.connections.retire(r.conn)
	}
	err = r.explain(ctx, err)
	r.report(err)
	return nil, err
}

// open makes one attempt. If it succeeds, the stream holds its connection until it finishes.
func (cs *clientStream) open(ctx context.Context) (err error) {
	r, connections := &cs.rpc, cs.rpc.cc.connections
	if r.conn, err = connections.acquire(ctx, r.waitForReady); err != nil {
		return err
	}
	request, err := cs.handshake(ctx)
	if err != nil {
		connections.release(r.conn)
		return err
	}
	cs.out.send(frameRequest, request)

	server := r.conn.peer
	cs.ctx, cs.cancel = context.WithCancel(peer.NewContext(ctx, &server))
	cs.stopWatching = context.AfterFunc(connections.ctx, cs.cancel)
	cs.mu.Lock() // finish may start at once
	defer cs.mu.Unlock()
	cs.stopFinishing = context.AfterFunc(cs.ctx, func() { _ = cs.finish(cs.ctx.Err()) })
	return nil
}

// handshake gets a stream that the server has accepted, and returns the request to send on it.
func (cs *clientStream) handshake(ctx context.Context) (request *buffer, err error) {
	stream, err := cs.rpc.conn.ep.OpenStream(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errRefused, err)
	}
	cs.source.stream = stream.(*tagwire.Stream)
	cs.in = newFrameReader(&cs.source)
	cs.out.init(stream)
	defer func() {
		if err != nil {
			cs.out.close()
		}
	}()
	defer context.AfterFunc(ctx, cs.out.close)()

	kind, payload, err := cs.in.next(0)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errRefused, err)
	}
	f := fields{rest: string(payload)}
	if cs.number = f.uint64(); kind != frameAccepted || f.end() != nil {
		return nil, errMalformed
	}
	return cs.rpc.encodeRequest(ctx, true)
}
