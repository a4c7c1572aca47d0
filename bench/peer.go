package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/tagwire/tagwire/internal/perf"
)

const (
	peerRole     = "peer"
	peerPairRole = "peer-pair"
)

// peer is a Go library that tagwire is compared with. Both halves live as long
// as their process, which makes one measurement.
type peer struct {
	// listen calls answer for each connection, on a goroutine of its own.
	listen func(ctx context.Context, network, addr string, spec perf.Spec, answer func(perf.Pipe)) (net.Addr, error)
	dial   func(ctx context.Context, network, addr string, spec perf.Spec) (perf.Pipe, error)
}

var peers = map[library]peer{
	libConn: {listenConn, dialConn},
	libGRPC: {listenGRPC, dialGRPC},
	libZMQ:  {listenZMQ, dialZMQ},

	libGRPCStock:   {listenStock, dialStock},
	libGRPCStreams: {listenOnStreams, dialOnStreams},
}

func network(spec perf.Spec) string {
	if spec.Transport == "tcp" {
		return "tcp"
	}
	return "unix"
}

// oneWay reports whether a test is a stream of messages, and not a ping-pong.
func oneWay(spec perf.Spec) bool {
	return spec.Window > 0 || spec.Test == "rate" || spec.Test == "stream"
}

func connections(spec perf.Spec) int {
	if spec.Bulk > 0 {
		return 2
	}
	return max(spec.Peers, 1)
}

// measurePeer starts the server of j, whose text is encoded, and drives it.
func measurePeer(ctx context.Context, j job, encoded string) (result perf.Result, err error) {
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return result, err
	}
	defer os.RemoveAll(dir)
	addr := "127.0.0.1:0"
	if network(j.Spec) == "unix" {
		addr = filepath.Join(dir, "socket")
	}
	server, err := perf.Start(ctx, peerRole, encoded, addr)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, server.Close()) }()

	pipes := make([]perf.Pipe, connections(j.Spec))
	players := make([]*perf.Player, len(pipes))
	for i := range pipes {
		if pipes[i], err = peers[j.Library].dial(ctx, network(j.Spec), server.Line, j.Spec); err != nil {
			return result, err
		}
		if !oneWay(j.Spec) {
			players[i] = perf.NewPlayer(pipes[i], j.Spec.Size)
		}
	}
	switch j.Spec.Test {
	case "latency", "call", "stream-latency", "pairs":
		return twoPasses(j.Spec, players[0].Ping)
	case "wake":
		return twoPasses(j.Spec, players[0].Wake)
	case "saturated":
		return twoPasses(j.Spec, players[0].Trickle)
	case "cost":
		return twoPasses(j.Spec, players[0].Pace)
	case "bulk":
		return driveBulk(pipes[0], pipes[1], j.Spec)
	case "echo":
		return twoPasses(j.Spec, func(m *perf.Meter) error {
			return m.Fork(len(players), func(i int, m *perf.Meter) error { return players[i].Ping(m) })
		})
	case "rate", "async", "bandwidth", "stream":
		out := perf.NewPayload(j.Spec.Size)
		return twoPasses(j.Spec, func(m *perf.Meter) error { return perf.Flood(pipes[0], out, m) })
	}
	return result, fmt.Errorf("%s has no %s test", j.Library, j.Spec.Test)
}

// runPeerPair is the client's process of one pair among several.
func runPeerPair(ctx context.Context, args []string) error {
	j, err := jobFrom(args)
	if err != nil {
		return err
	}
	return perf.TakePart(ctx, j.Spec, func(spec perf.Spec) (perf.Result, error) {
		j.Spec = spec
		return measurePeer(ctx, j, args[0])
	})
}

// servePeer is the server's process.
func servePeer(ctx context.Context, args []string) error {
	j, err := jobFrom(args)
	if err != nil {
		return err
	}
	failed := make(chan error, connections(j.Spec))
	addr, err := peers[j.Library].listen(ctx, network(j.Spec), args[1], j.Spec, func(pipe perf.Pipe) {
		if err := answer(pipe, j.Spec); err != nil {
			failed <- err
		}
		<-ctx.Done()
	})
	if err != nil {
		return err
	}
	fmt.Println(addr)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

// answer is the server's half of twoPasses.
func answer(pipe perf.Pipe, spec perf.Spec) error {
	switch {
	case oneWay(spec):
		in := make([]byte, spec.Size)
		return twice(func() error { return perf.Absorb(pipe, in) })
	case spec.Test == "cost":
		return twice(perf.NewPlayer(pipe, spec.Size).PongAndBill)
	case spec.Test == "bulk":
		return answerBulk(pipe, spec)
	case spec.Test == "saturated":
		defer perf.Saturate()()
	}
	return twice(perf.NewPlayer(pipe, spec.Size).Pong)
}

func twice(pass func() error) error {
	if err := pass(); err != nil {
		return err
	}
	return pass()
}
