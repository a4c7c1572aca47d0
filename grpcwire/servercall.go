package grpcwire

import (
	"context"
	"errors"
	"runtime/debug"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tagwire/tagwire"
)

// serveCall runs a unary RPC. The worker contains and logs a panic.
func (s *session) serveCall(ctx context.Context, call *tagwire.Request) error {
	cost := int64(handlerCost + len(call.Header))
	if call.Len <= maxBorrowed {
		cost += int64(call.Len)
	}
	calls, held := s.calls.Add(1), s.server.held.Add(cost)
	defer s.calls.Add(-1)
	defer s.server.held.Add(-cost)
	if calls > maxServedCalls || held > s.server.maxHeld {
		return reply(call, nil, &outcome{flags: needsStream})
	}
	if !s.enter(ctx) {
		if err := ctx.Err(); err != nil {
			return err
		}
		return reply(call, nil, &outcome{flags: refused})
	}
	defer s.leave()
	r := &serverRPC{Context: ctx, session: s}
	if err := r.prepare(call.Header); err != nil {
		return reply(call, nil, &outcome{status: statusOf(err)})
	}
	if r.method.unary == nil {
		return reply(call, nil, &outcome{flags: needsStream})
	}
	var message *buffer
	response, err := r.runCall(call)
	if err == nil {
		message, err = r.encodeResponse(response)
	}
	o := r.endCall(err)
	return reply(call, message, &o)
}

func (r *serverRPC) runCall(call *tagwire.Request) (response any, err error) {
	decode := func(message any) error { return r.decodeRequest(call, message) }
	return r.method.unary(r.method.service, r, decode, r.session.server.unaryInterceptor)
}

// decodeRequest leaves a request that is too large with its client.
func (r *serverRPC) decodeRequest(call *tagwire.Request, message any) error {
	if err := checkReceivedSize(call.Len, r.format.maxRecv); err != nil {
		return err
	}
	data, own, err := r.fetchRequest(call)
	defer own.free()
	switch {
	case errors.Is(err, tagwire.ErrTooLarge):
		return status.Error(codes.ResourceExhausted, err.Error())
	case errors.Is(err, context.DeadlineExceeded):
		return status.Error(codes.DeadlineExceeded, err.Error())
	case err != nil:
		return status.Error(codes.Canceled, err.Error())
	}
	return r.format.decode(data, message)
}

// fetchRequest also hands over the buffer that data is in, unless that is the worker's.
func (r *serverRPC) fetchRequest(call *tagwire.Request) (data []byte, own *buffer, err error) {
	if call.Len <= maxBorrowed {
		data, err = call.Data()
		return data, nil, err
	}
	select {
	case r.session.arriving <- struct{}{}:
		defer func() { <-r.session.arriving }()
	case <-r.Done():
		return nil, nil, r.Err()
	}
	own = newBuffer(call.Len)
	data = own.bytes[:call.Len]
	return data, own, call.Recv(data)
}

// encodeResponse refuses one that the client would.
func (r *serverRPC) encodeResponse(response any) (*buffer, error) {
	b, err := r.format.encode(response, r.session.regions)
	if err != nil {
		return nil, err
	}
	if err := checkReceivedSize(len(b.bytes), r.request.maxReply); err != nil {
		b.free()
		return nil, err
	}
	return b, nil
}

func (r *serverRPC) endCall(err error) outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = true
	o := outcome{header: r.header, status: statusOf(err), trailer: r.trailer}
	if err == nil {
		o.flags = hasMessage | hasHeader
	} else if r.headerSent || len(r.header) > 0 {
		o.flags = hasHeader
	}
	return o
}

// reply takes over message, which may be nil.
func reply(call *tagwire.Request, message *buffer, o *outcome) (err error) {
	if message == nil {
		message = newBuffer(0)
	}
	defer message.free()
	if message.region != nil {
		defer message.pool.endAccess(debug.SetPanicOnFault(true), &err)
	}
	message.bytes = o.appendReply(message.bytes)
	_ = call.Reply(message.bytes) // it fails only if the client has gone
	return nil
}
