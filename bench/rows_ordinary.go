package main

import (
	"runtime"

	"github.com/tagwire/tagwire/internal/perf"
)

// rateRows are the ways in which programs send a stream of small messages.
func rateRows() []row {
	againstUCX := func(name, about string, ours job, target, goal bound) row {
		return row{name, about, rate, ours, work("rate", ours.Spec.Transport, ours.Spec.Size).by(libUCX), target, goal, nil}
	}
	level, double, half := factor(1), factor(2), factor(0.5)
	return []row{
		againstUCX("shm-rate-64", "shm, 64 B rate, plain Send and Recv loops", work("rate", "shm", 64), level, double),
		againstUCX("shm-async-8", "shm, 8 B rate, a window of SendAsync", work("async", "shm", 8), level, double),
		againstUCX("shm-async-256", "shm, 256 B rate, a window of SendAsync", work("async", "shm", 256), level, bound{}),
		againstUCX("shm-async-1k", "shm, 1 KiB rate, a window of SendAsync", work("async", "shm", 1<<10), level, bound{}),
		againstUCX("shm-async-4k", "shm, 4 KiB rate, a window of SendAsync", work("async", "shm", 4<<10).withWindow(64), level, bound{}),
		againstUCX("shm-special-posted", "shm, 8 B rate, a special pattern: windows of SendAsync and RecvAsync", work("special-posted", "shm", 8), bound{}, bound{}),
		againstUCX("shm-senders", "shm, 64 B rate, 16 goroutines Send", work("senders", "shm", 64), half, bound{}),
		againstUCX("shm-inbox-rate", "shm, 64 B rate, into an Inbox channel", work("inbox-rate", "shm", 64), half, bound{}),
		againstUCX("tcp-rate", "TCP, 8 B rate, plain Send and Recv loops", work("rate", "tcp", 8), bound{}, bound{}),
		againstUCX("tcp-senders", "TCP, 64 B rate, 16 goroutines Send", work("senders", "tcp", 64), factor(5), bound{}),
		{
			"shm-gather", "shm, time for a SendGather of 1,024 x 8 B", period, work("gather", "shm", 8<<10),
			contender{"packing by hand", work("pack", "shm", 8<<10)}, factor(1.5), bound{}, nil,
		},
	}
}

// requestRows are requests and their replies, on a host that has other work.
func requestRows() []row {
	againstConn := func(name, about string, m metric, ours job, twin string, target bound) row {
		rival := ours
		rival.Spec = perf.Spec{Test: twin, Transport: ours.Spec.Transport, Size: ours.Spec.Size}
		return row{name, about, m, ours, rival.by(libConn), target, bound{}, nil}
	}
	crowded := func(transport string) job { return work("latency", transport, 64).beside(runtime.NumCPU()) }
	grpc := work("call", "shm", 64)
	grpc.Library = libGRPCStreams
	return []row{
		againstConn("shm-cost", "shm, server's CPU for a request, 100 µs apart", serverCPU, work("cost", "shm", 64), "cost", factor(1.3)),
		againstConn("tcp-cost", "TCP, server's CPU for a request, 100 µs apart", serverCPU, work("cost", "tcp", 64), "cost", factor(1.3)),
		againstConn("shm-inbox-cost", "shm, server's CPU for a request, through an Inbox", serverCPU, work("inbox-cost", "shm", 64), "cost", factor(1.3)),
		againstConn("tcp-inbox-cost", "TCP, server's CPU for a request, through an Inbox", serverCPU, work("inbox-cost", "tcp", 64), "cost", factor(1.3)),
		againstConn("shm-crowded", "shm, round trips beside a computing process for each core", trips, crowded("shm"), "latency", factor(1).always()),
		againstConn("tcp-crowded", "TCP, round trips beside a computing process for each core", trips, crowded("tcp"), "latency", factor(0.95).always()),
		againstConn("shm-pairs", "shm, round trips of four pairs of processes at once", trips, work("pairs", "shm", 64), "pairs", bound{}),
		againstConn("tcp-pairs", "TCP, round trips of four pairs of processes at once", trips, work("pairs", "tcp", 64), "pairs", factor(1)),
		againstConn("shm-deadlines", "shm, calls of 64 callers with deadlines, against one ping-pong", trips, work("deadlines", "shm", 64), "latency", factor(25)),
		againstConn("tcp-deadlines", "TCP, calls of 64 callers with deadlines, against one ping-pong", trips, work("deadlines", "tcp", 64), "latency", factor(6)),
		againstConn("shm-inbox-loaded", "shm, 8 B mean latency through an Inbox, beside one computing process", period, work("inbox", "shm", 8).beside(1), "latency", factor(0.2)),
		againstConn("tcp-inbox-loaded", "TCP, 8 B mean latency through an Inbox, beside one computing process", period, work("inbox", "tcp", 8).beside(1), "latency", bound{}),
		againstConn("shm-saturated", "shm, latency 1 ms apart, to a server that computes on every processor", latency, work("saturated", "shm", 8), "saturated", bound{}),
		againstConn("tcp-saturated", "TCP, latency 1 ms apart, to a server that computes on every processor", latency, work("saturated", "tcp", 8), "saturated", bound{}),
		againstConn("shm-dedicated", "shm, 8 B mean latency, WithDedicatedProgress", period, work("dedicated", "shm", 8), "latency", factor(4)),
		{"grpc", "stock gRPC on shm streams, 64 B unary calls, one caller", trips, grpc, grpc.by(libGRPCStock), factor(1), bound{}, nil},
		{"grpc-loaded", "stock gRPC on shm streams, beside one computing process", trips, grpc.beside(1), grpc.beside(1).by(libGRPCStock), factor(1), bound{}, nil},
	}
}
