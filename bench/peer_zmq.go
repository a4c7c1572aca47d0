package main

import (
	"context"
	"net"

	"github.com/go-zeromq/zmq4"

	"github.com/tagwire/tagwire/internal/perf"
)

// zmqPipe is a PAIR socket, the kind with no envelope. What it receives is used
// where the library put it, with no further copy.
type zmqPipe struct{ socket zmq4.Socket }

func (p zmqPipe) Send(data []byte) error { return p.socket.Send(zmq4.NewMsg(data)) }

func (p zmqPipe) Recv([]byte) ([]byte, error) {
	message, err := p.socket.Recv()
	if err != nil || len(message.Frames) == 0 {
		return nil, err
	}
	return message.Frames[0], nil
}

func zmqEndpoint(network, addr string) string {
	if network == "unix" {
		network = "ipc"
	}
	return network + "://" + addr
}

func listenZMQ(ctx context.Context, network, addr string, _ perf.Spec, answer func(perf.Pipe)) (net.Addr, error) {
	socket := zmq4.NewPair(context.WithoutCancel(ctx))
	if err := socket.Listen(zmqEndpoint(network, addr)); err != nil {
		return nil, err
	}
	go answer(zmqPipe{socket})
	return socket.Addr(), nil
}

func dialZMQ(ctx context.Context, network, addr string, _ perf.Spec) (perf.Pipe, error) {
	socket := zmq4.NewPair(ctx)
	return zmqPipe{socket}, socket.Dial(zmqEndpoint(network, addr))
}
