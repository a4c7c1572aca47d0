package main

import (
	"context"

	"google.golang.org/grpc"

	"github.com/tagwire/tagwire/internal/perf"
)

// echoService has one unary method, which needs rawCodec.
var echoService = grpc.ServiceDesc{
	ServiceName: "bench.Echo",
	Methods: []grpc.MethodDesc{{
		MethodName: "Echo",
		Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			message := new([]byte)
			return message, decode(message)
		},
	}},
}

func unaryPipe(ctx context.Context, conn *grpc.ClientConn) perf.Pipe {
	codec := grpc.ForceCodecV2(rawCodec{})
	return &perf.CallPipe{Call: func(request, buf []byte) ([]byte, error) {
		err := conn.Invoke(ctx, "/bench.Echo/Echo", &request, &buf, codec)
		return buf, err
	}}
}
