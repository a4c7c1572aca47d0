package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/actorwire"
	"github.com/tagwire/tagwire/internal/perf"
)

// One Proto.Actor program runs on actorwire and on the stock remote, which has only TCP.

const (
	actorsRole = "actors"
	// actorsPatience is the time-out of a request.
	actorsPatience = time.Minute
)

func actorRows() []row {
	againstRemote := func(name, about string, m metric, ours job, target bound) row {
		ours.Library = libActorwire
		return row{name, about, m, ours, ours.by(libRemote), target, bound{}, nil}
	}
	return []row{
		againstRemote("actors-shm-rate", "actorwire, shm, 64 B protobuf rate", rate, work("rate", "shm", 64), factor(3)),
		againstRemote("actors-shm-request", "actorwire, shm, RequestFuture, half a round trip", latency, work("call", "shm", 64), factor(0.1)),
		againstRemote("actors-tcp-rate", "actorwire, TCP, 64 B protobuf rate", rate, work("rate", "tcp", 64), factor(1.5)),
		againstRemote("actors-tcp-request", "actorwire, TCP, RequestFuture, half a round trip", latency, work("call", "tcp", 64), bound{}),
		againstRemote("actors-shm-callers", "actorwire, shm, RequestFuture from 64 goroutines", trips, work("callers", "shm", 64).withWindow(64), bound{}),
		againstRemote("actors-tcp-callers", "actorwire, TCP, RequestFuture from 64 goroutines", trips, work("callers", "tcp", 64).withWindow(64), bound{}),
	}
}

// startActors returns a system that lives as long as its process.
func startActors(j job) (*actor.ActorSystem, error) {
	system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
	if j.Library == libRemote {
		remote.NewRemote(system, remote.Configure("127.0.0.1", 0)).Start()
		return system, nil
	}
	w, err := tagwire.NewWorker(tagwire.WithTransports(j.Spec.Transport))
	if err == nil {
		_, err = actorwire.Start(system, w, "127.0.0.1:0")
	}
	return system, err
}

// serveActors is the server's process. Its actor echoes a request for bytes, and answers
// any other with the number of bytes that it has been sent since the last.
func serveActors(ctx context.Context, args []string) error {
	j, err := jobFrom(args)
	if err != nil {
		return err
	}
	system, err := startActors(j)
	if err != nil {
		return err
	}
	var received int64
	_, err = system.Root.SpawnNamed(actor.PropsFromFunc(func(c actor.Context) {
		switch m := c.Message().(type) {
		case *wrapperspb.BytesValue:
			if received += int64(len(m.Value)); c.Sender() != nil {
				c.Respond(m)
			}
		case *wrapperspb.Int64Value:
			c.Respond(wrapperspb.Int64(received))
			received = 0
		}
	}), "server")
	if err != nil {
		return err
	}
	fmt.Println(system.Address())
	<-ctx.Done()
	return nil
}

// measureActors starts the server of j, whose text is encoded, and drives it.
func measureActors(ctx context.Context, j job, encoded string) (result perf.Result, err error) {
	server, err := perf.Start(ctx, actorsRole, encoded)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	system, err := startActors(j)
	if err != nil {
		return result, err
	}
	root, pid := system.Root, actor.NewPID(server.Line, "server")
	if j.Spec.Test == "rate" {
		return twoPasses(j.Spec, func(m *perf.Meter) error { return floodActor(root, pid, j.Spec.Size, m) })
	}
	ask := func(request, _ []byte) ([]byte, error) {
		reply, err := root.RequestFuture(pid, wrapperspb.Bytes(request), actorsPatience).Result()
		echoed, _ := reply.(*wrapperspb.BytesValue)
		return echoed.GetValue(), err
	}
	return pingTogether(j.Spec, func() *perf.Player { return perf.NewPlayer(&perf.CallPipe{Call: ask}, j.Spec.Size) })
}

// floodActor stops the clock when the actor has had every message.
func floodActor(root *actor.RootContext, pid *actor.PID, size int, m *perf.Meter) error {
	payload, sent := perf.NewPayload(size), int64(0)
	for ; m.Next(); sent++ {
		root.Send(pid, wrapperspb.Bytes(payload))
	}
	reply, err := root.RequestFuture(pid, wrapperspb.Int64(0), actorsPatience).Result()
	m.Stop(sent, sent*int64(size))
	if received, _ := reply.(*wrapperspb.Int64Value); err == nil && received.GetValue() != sent*int64(size) {
		err = fmt.Errorf("the actor had %d bytes of %d", received.GetValue(), sent*int64(size))
	}
	return err
}
