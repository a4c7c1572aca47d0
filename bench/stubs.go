package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/grpcwire"
	"github.com/tagwire/tagwire/internal/perf"
)

// One program of generated stubs runs on grpcwire and on stock gRPC, both with their
// default settings.

const stubsRole = "stubs"

func stubRows() []row {
	const mib = 1 << 20
	againstStock := func(name, about string, m metric, ours job, target bound) row {
		ours.Library = libGRPCWire
		return row{name, about, m, ours, ours.by(libGRPCStubs), target, bound{}, nil}
	}
	return []row{
		againstStock("grpcwire-shm", "grpcwire, shm, 64 B unary, one caller", trips, work("call", "shm", 64), factor(10)),
		againstStock("grpcwire-shm-callers", "grpcwire, shm, 64 B unary, 64 callers", trips, work("callers", "shm", 64).withWindow(64), factor(5)),
		againstStock("grpcwire-shm-ping", "grpcwire, shm, 64 B round trips on a stream", trips, work("stream-latency", "shm", 64), bound{}),
		againstStock("grpcwire-shm-rate", "grpcwire, shm, 64 B rate on a stream", rate, work("rate", "shm", 64), bound{}),
		againstStock("grpcwire-shm-1m", "grpcwire, shm, 1 MiB unary, each way", trips, work("call", "shm", mib), factor(2)),
		againstStock("grpcwire-tcp", "grpcwire, TCP, 64 B unary, one caller", trips, work("call", "tcp", 64), factor(2)),
		againstStock("grpcwire-tcp-callers", "grpcwire, TCP, 64 B unary, 64 callers", trips, work("callers", "tcp", 64).withWindow(64), bound{}),
		againstStock("grpcwire-tcp-ping", "grpcwire, TCP, 64 B round trips on a stream", trips, work("stream-latency", "tcp", 64), bound{}),
		againstStock("grpcwire-tcp-rate", "grpcwire, TCP, 64 B rate on a stream", rate, work("rate", "tcp", 64), bound{}),
		againstStock("grpcwire-tcp-1m", "grpcwire, TCP, 1 MiB unary, each way", trips, work("call", "tcp", mib), bound{}),
	}
}

// stubService echoes, except that it answers a client's stream with the number of its messages.
type stubService struct {
	testpb.UnimplementedBenchmarkServiceServer
}

func (stubService) UnaryCall(_ context.Context, r *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	return &testpb.SimpleResponse{Payload: r.Payload}, nil
}

func (stubService) StreamingCall(stream testpb.BenchmarkService_StreamingCallServer) error {
	for {
		r, err := stream.Recv()
		if err != nil {
			return err
		}
		if err := stream.Send(&testpb.SimpleResponse{Payload: r.Payload}); err != nil {
			return err
		}
	}
}

func (stubService) StreamingFromClient(stream testpb.BenchmarkService_StreamingFromClientServer) error {
	for count := 0; ; count++ {
		if _, err := stream.Recv(); errors.Is(err, io.EOF) {
			return stream.SendAndClose(&testpb.SimpleResponse{Username: fmt.Sprint(count)})
		} else if err != nil {
			return err
		}
	}
}

// serveStubs is the server's process.
func serveStubs(ctx context.Context, args []string) error {
	j, err := jobFrom(args)
	if err != nil {
		return err
	}
	if j.Library == libGRPCStubs {
		err = startStockStubs(j.Spec, args[1])
	} else {
		err = startWireStubs(j.Spec)
	}
	if err == nil {
		<-ctx.Done()
	}
	return err
}

func startStockStubs(spec perf.Spec, socket string) error {
	scheme, addr := "unix://", socket
	if network(spec) == "tcp" {
		scheme, addr = "", "127.0.0.1:0"
	}
	ln, err := net.Listen(network(spec), addr)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	testpb.RegisterBenchmarkServiceServer(server, stubService{})
	go func() { _ = server.Serve(ln) }() // the client reports a failure
	fmt.Println(scheme + ln.Addr().String())
	return nil
}

func startWireStubs(spec perf.Spec) error {
	w, err := tagwire.NewWorker(tagwire.WithTransports(spec.Transport))
	if err != nil {
		return err
	}
	ln, err := w.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	server := grpcwire.NewServer(w)
	testpb.RegisterBenchmarkServiceServer(server, stubService{})
	go func() { _ = server.Serve(ln) }() // the client reports a failure
	fmt.Println(ln.Addr())
	return nil
}

// dialStubs returns a connection that lives as long as its process.
func dialStubs(j job, target string) (grpc.ClientConnInterface, error) {
	if j.Library == libGRPCStubs {
		return grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials()))
	}
	w, err := tagwire.NewWorker(tagwire.WithTransports(j.Spec.Transport))
	if err != nil {
		return nil, err
	}
	return grpcwire.NewClient(w, target)
}

// measureStubs starts the server of j, whose text is encoded, and drives it.
func measureStubs(ctx context.Context, j job, encoded string) (result perf.Result, err error) {
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return result, err
	}
	defer os.RemoveAll(dir)
	server, err := perf.Start(ctx, stubsRole, encoded, filepath.Join(dir, "socket"))
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	conn, err := dialStubs(j, server.Line)
	if err != nil {
		return result, err
	}
	client := testpb.NewBenchmarkServiceClient(conn)
	switch j.Spec.Test {
	case "rate":
		return twoPasses(j.Spec, func(m *perf.Meter) error { return floodStub(ctx, client, j.Spec.Size, m) })
	case "stream-latency":
		stream, err := client.StreamingCall(ctx)
		if err != nil {
			return result, err
		}
		return twoPasses(j.Spec, stubPlayer(j.Spec.Size, func(r *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
			if err := stream.Send(r); err != nil {
				return nil, err
			}
			return stream.Recv()
		}).Ping)
	}
	return pingTogether(j.Spec, func() *perf.Player {
		return stubPlayer(j.Spec.Size, func(r *testpb.SimpleRequest) (*testpb.SimpleResponse, error) { return client.UnaryCall(ctx, r) })
	})
}

func stubPlayer(size int, call func(*testpb.SimpleRequest) (*testpb.SimpleResponse, error)) *perf.Player {
	return perf.NewPlayer(&perf.CallPipe{Call: func(request, _ []byte) ([]byte, error) {
		response, err := call(&testpb.SimpleRequest{Payload: &testpb.Payload{Body: request}})
		return response.GetPayload().GetBody(), err
	}}, size)
}

// floodStub stops the clock when the server has had every message.
func floodStub(ctx context.Context, client testpb.BenchmarkServiceClient, size int, m *perf.Meter) error {
	stream, err := client.StreamingFromClient(ctx)
	if err != nil {
		return err
	}
	request, sent := &testpb.SimpleRequest{Payload: &testpb.Payload{Body: perf.NewPayload(size)}}, int64(0)
	for ; m.Next(); sent++ {
		if err := stream.Send(request); err != nil {
			return err
		}
	}
	response, err := stream.CloseAndRecv()
	m.Stop(sent, sent*int64(size))
	if err == nil && response.Username != fmt.Sprint(sent) {
		err = fmt.Errorf("the server had %s messages of %d", response.Username, sent)
	}
	return err
}
