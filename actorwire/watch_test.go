package actorwire_test

import (
	"sync"
	"testing"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/internal/testutil/wait"
)

type unwatch struct{ pid *actor.PID }

// spawnWatcher returns an actor that watches each PID that it is asked, and what it hears.
func (n *node) spawnWatcher(name string) (*actor.PID, <-chan *actor.Terminated) {
	ends := make(chan *actor.Terminated, 4)
	return n.spawn(name, func(ctx actor.Context) {
		switch m := ctx.Message().(type) {
		case *actor.PID:
			ctx.Watch(m)
		case unwatch:
			ctx.Unwatch(m.pid)
		case *actor.Terminated:
			ends <- m
		}
		echo(ctx)
	}), ends
}

func TestAWatcherHearsOfEachActorThatHasHadAName(t *testing.T) {
	for _, ending := range []string{"actor", "node", "actor, after an Unwatch"} {
		t.Run(ending, func(t *testing.T) {
			a, b := start(t, anyTransport), start(t, anyTransport)
			watcher, ends := a.spawnWatcher("watcher")
			watch := func(pid *actor.PID) {
				_, err := a.ask(watcher, pid)
				require.NoError(t, err)
				a.ping(pid)
			}
			// Between these two, the name is free and the watchers have not been told.
			unnamed, released := make(chan struct{}), make(chan struct{})
			release := sync.OnceFunc(func() { close(released) })
			defer release()
			pid := b.spawn("worker", func(ctx actor.Context) {
				if _, ok := ctx.Message().(*actor.Stopped); ok {
					close(unnamed)
					<-released
				}
				echo(ctx)
			})
			watch(pid)
			a.Stop(pid)
			wait.Receive(t, patience, unnamed)
			next := b.spawn("worker", echo)
			if ending == "actor, after an Unwatch" {
				a.Send(watcher, unwatch{next})
			}
			watch(next)
			release()
			require.Equal(t, actor.TerminatedReason_Stopped, wait.Receive(t, patience, ends).Why)

			if ending != "node" {
				a.Stop(pid)
			} else {
				require.NoError(t, b.Shutdown(t.Context()))
			}
			require.True(t, pid.Equal(wait.Receive(t, patience, ends).Who))
			require.Zero(t, a.Watches()+b.Watches())
		})
	}
}

func TestAWatchCanBeMadeForAnActorOfAThirdNode(t *testing.T) {
	a, b, c := start(t, anyTransport), start(t, anyTransport), start(t, anyTransport)
	watcher, ends := c.spawnWatcher("watcher")
	pid := b.spawn("echo", echo)
	a.Send(pid, &actor.Watch{Watcher: watcher})
	a.Stop(pid)
	require.True(t, pid.Equal(wait.Receive(t, patience, ends).Who))
	require.Zero(t, a.Watches()+b.Watches()+c.Watches())
}
