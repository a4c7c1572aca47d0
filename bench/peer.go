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

const peerRole = "peer"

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
}

func network(spec perf.Spec) string {
	if spec.Transport == "tcp" {
		return "tcp"
	}
	return "unix"
}

// oneWay reports whether a test is a stream of messages, and not a ping-pong.
func oneWay(spec perf.Spec) bool { return spec.Window > 0 || spec.Test == "stream" }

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

	pipes := make([]perf.Pipe, max(j.Spec.Peers, 1))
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
	case "latency", "call", "stream-latency":
		return twoPasses(j.Spec, players[0].Ping)
	case "wake":
		return twoPasses(j.Spec, players[0].Wake)
	case "echo":
		return twoPasses(j.Spec, func(m *perf.Meter) error {
			return m.Fork(len(players), func(i int, m *perf.Meter) error { return players[i].Ping(m) })
		})
	case "rate", "bandwidth", "stream":
		out := perf.NewPayload(j.Spec.Size)
		return twoPasses(j.Spec, func(m *perf.Meter) error { return perf.Flood(pipes[0], out, m) })
	}
	return result, fmt.Errorf("%s has no %s test", j.Library, j.Spec.Test)
}

// servePeer is the server's process.
func servePeer(ctx context.Context, args []string) error {
	j, err := jobFrom(args)
	if err != nil {
		return err
	}
	failed := make(chan error, max(j.Spec.Peers, 1))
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
	var pass func() error
	if oneWay(spec) {
		in := make([]byte, spec.Size)
		pass = func() error { return perf.Absorb(pipe, in) }
	} else {
		pass = perf.NewPlayer(pipe, spec.Size).Pong
	}
	if err := pass(); err != nil {
		return err
	}
	return pass()
}
