package actorwire_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/actorwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/child"
	"github.com/tagwire/tagwire/internal/testutil/sockets"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

type serverArgs struct {
	Setup testutil.Setup
	Addr  string
}

// server has an actor "echo", and one called "order" that also fails the test at a
// message that is older than the one before.
var server = child.Define("server", func(self *child.Self, args serverArgs) {
	n := startOn(self, args.Setup.Worker(self), args.Addr)
	n.spawn("echo", echo)
	newest := -1
	n.spawn("order", func(ctx actor.Context) {
		if m, ok := ctx.Message().([]byte); ok {
			if _, serial := numbersOf(m); serial <= newest {
				self.Fatalf("message %d came after %d", serial, newest)
			} else {
				newest = serial
			}
		}
		echo(ctx)
	})
	self.Say(n.Address())
	self.Hear()
})

func TestStopAndPoison(t *testing.T) {
	each(t, func(t *testing.T, s testutil.Setup) {
		a, b := start(t, s), start(t, s)
		stopped := b.spawn("stopped", echo)
		ended := a.watch(stopped)
		require.NoError(t, a.StopFuture(stopped).Wait())
		end := wait.Receive(t, patience, ended)
		require.True(t, stopped.Equal(end.Who))
		require.Equal(t, actor.TerminatedReason_Stopped, end.Why)
		require.Equal(t, actor.TerminatedReason_NotFound, wait.Receive(t, patience, a.watch(stopped)).Why)

		receive, done := inOrder(t, 2)
		poisoned := b.spawn("poisoned", receive)
		a.Send(poisoned, numbered(0, 0, 1<<20))
		a.Send(poisoned, numbered(0, 1, 8))
		require.NoError(t, a.PoisonFuture(poisoned).Wait())
		wait.Receive(t, patience, done)
	})
}

func TestAWatcherHearsOnceUnderTheAddressThatItUsed(t *testing.T) {
	a, b := start(t, anyTransport), start(t, anyTransport)
	b.spawn("watched", echo)
	b.spawn("other", echo)
	alias := "tcp://" + b.Address()
	watched, other := actor.NewPID(alias, "watched"), actor.NewPID(alias, "other")
	ends := make(chan *actor.Terminated, 4)
	watcher := a.spawn("watcher", func(ctx actor.Context) {
		switch m := ctx.Message().(type) {
		case *actor.Started:
			ctx.Watch(watched)
			ctx.Watch(watched)
			ctx.Watch(other)
			ctx.Unwatch(other)
			ctx.Stop(watched)
		case *actor.Terminated:
			ends <- m
		}
		echo(ctx)
	})
	require.True(t, watched.Equal(wait.Receive(t, patience, ends).Who))

	last := a.watch(other)
	a.ping(other)
	require.NoError(t, b.Shutdown(t.Context()))
	require.Equal(t, actor.TerminatedReason_AddressTerminated, wait.Receive(t, patience, last).Why)
	a.ping(watcher)
	require.Empty(t, ends)
}

func TestAWatcherThatCannotBeDialledStillHears(t *testing.T) {
	nowhere := sockets.Address(t)
	a := start(t, anyTransport, actorwire.WithAdvertisedAddress(nowhere))
	b := start(t, anyTransport, actorwire.WithListenerWait(0))
	pid := b.spawn("echo", echo)
	ended := a.watch(pid)
	a.Stop(pid)
	require.True(t, pid.Equal(wait.Receive(t, patience, ended).Who))
}

func TestAKilledNodeIsReachedAgainThroughTheSamePID(t *testing.T) {
	each(t, func(t *testing.T, s testutil.Setup) {
		// Only the kill can end the link within the test's patience.
		a := startOn(t, s.Worker(t, tagwire.WithPeerTimeout(time.Hour)), "127.0.0.1:0")
		p := server.Start(t, serverArgs{s, "127.0.0.1:0"})
		pid := actor.NewPID(p.Hear(), "echo")
		for range 2 {
			ended := a.watch(pid)
			a.ping(pid)
			p.Kill()
			require.Equal(t, actor.TerminatedReason_AddressTerminated, wait.Receive(t, patience, ended).Why)
			_, err := a.ask(pid, []byte{})
			require.ErrorIs(t, err, actor.ErrDeadLetter)
			p = server.Start(t, serverArgs{s, pid.Address})
			p.Hear()
		}
		a.ping(pid)
	})
}

func TestAStoppedNodeLosesNothingSilently(t *testing.T) {
	const messages = 1000
	each(t, func(t *testing.T, s testutil.Setup) {
		t.Parallel()
		a := startOn(t, s.Worker(t, tagwire.WithPeerTimeout(time.Second)), "127.0.0.1:0")
		p := server.Start(t, serverArgs{s, "127.0.0.1:0"})
		pid := actor.NewPID(p.Hear(), "order")
		ended := a.watch(pid)
		a.ping(pid)
		p.Stop()

		dead := events[*actorwire.Undelivered](a, messages+2)
		for serial := range messages {
			a.Send(pid, numbered(0, serial, 8+serial/(messages-1)<<20)) // the last is large
		}
		require.Equal(t, actor.TerminatedReason_AddressTerminated, wait.Receive(t, patience, ended).Why)
		for serial := 0; serial < messages; {
			e := wait.Receive(t, patience, dead)
			require.ErrorIs(t, e.Err, tagwire.ErrPeerLost)
			if m, ok := e.Message.([]byte); ok { // the ping may not have been confirmed
				_, got := numbersOf(m)
				require.Equal(t, serial, got)
				require.True(t, serial > 0 || errors.Is(e.Err, actorwire.ErrUnconfirmed))
				serial++
			}
		}

		// What the old connection still holds must not arrive after this.
		later := a.RequestFuture(pid, numbered(0, messages, 8), patience)
		p.Continue()
		require.NoError(t, later.Wait())
		a.ping(pid)
	})
}

func TestFirstMessagesWaitForTheNodeToStart(t *testing.T) {
	a := start(t, anyTransport, actorwire.WithListenerWait(patience))
	gone := start(t, anyTransport)
	require.NoError(t, gone.Shutdown(t.Context()))
	spawned := a.spawnAt(gone.Address())
	startOn(t, anyTransport.Worker(t), gone.Address(), echoKind)
	require.NoError(t, wait.Receive(t, patience, spawned))
}

func TestShutdownDeliversWhatWasSent(t *testing.T) {
	const messages = 20_000
	each(t, func(t *testing.T, s testutil.Setup) {
		a, b := start(t, s), start(t, s)
		receive, done := inOrder(t, messages)
		pid := b.spawn("sink", receive)
		for serial := range messages {
			a.Send(pid, numbered(0, serial, 8+serial/(messages-2)<<20))
		}
		require.NoError(t, a.Shutdown(testutil.Context(t)))
		a.worker.Abort(errors.New("gone"))
		wait.Receive(t, patience, done)

		causes := events[*actorwire.Undelivered](a, 1)
		_, err := a.ask(pid, []byte{})
		require.ErrorIs(t, err, actor.ErrDeadLetter)
		require.ErrorIs(t, wait.Receive(t, patience, causes).Err, tagwire.ErrClosed)
	})
}

func TestAroundItsReceiversEndAMessageIsDeliveredOrDeadAndNotBoth(t *testing.T) {
	const messages = 20_000
	for _, closing := range []string{"node", "worker"} {
		t.Run(closing, func(t *testing.T) {
			each(t, func(t *testing.T, s testutil.Setup) {
				a, b := start(t, s), start(t, s)
				var outcomes [messages]atomic.Int32
				var settled atomic.Int32
				begun, done := make(chan struct{}), make(chan struct{})
				settle := func(message any) {
					if m, ok := message.([]byte); ok {
						_, serial := numbersOf(m)
						outcomes[serial].Add(1)
						switch settled.Add(1) {
						case messages / 10:
							close(begun)
						case messages:
							close(done)
						}
					}
				}
				pid := b.spawn("sink", func(ctx actor.Context) { settle(ctx.Message()) })
				a.ActorSystem().EventStream.Subscribe(func(event any) {
					if e, ok := event.(*actor.DeadLetterEvent); ok {
						settle(e.Message)
					}
				})
				go func() {
					for serial := range messages {
						a.Send(pid, numbered(0, serial, 500+serial%500/499<<18))
					}
				}()
				wait.Receive(t, patience, begun)
				end := map[string]func(context.Context) error{"node": b.Shutdown, "worker": b.worker.Shutdown}
				require.NoError(t, end[closing](testutil.Context(t)))
				wait.Receive(t, patience, done)
				for serial := range outcomes {
					require.EqualValues(t, 1, outcomes[serial].Load(), "message %d", serial)
				}
			})
		})
	}
}

func TestShutdownGivesUpOnAStoppedNode(t *testing.T) {
	a := start(t, anyTransport)
	p := server.Start(t, serverArgs{anyTransport, "127.0.0.1:0"})
	pid := actor.NewPID(p.Hear(), "echo")
	a.ping(pid)
	p.Stop()
	future := a.RequestFuture(pid, []byte{}, patience)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	err := a.Shutdown(ctx)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorContains(t, err, "are dead letters")
	require.ErrorIs(t, future.Wait(), actor.ErrDeadLetter)
	p.Kill()
}

func TestWatchesLeaveWithTheirNode(t *testing.T) {
	a, b := start(t, anyTransport), start(t, anyTransport)
	pid := b.spawn("echo", echo)
	ended := a.watch(pid)
	a.ping(pid)
	require.Equal(t, 1, b.Watches())
	require.NoError(t, a.Shutdown(t.Context()))
	wait.Receive(t, patience, ended)
	require.Zero(t, a.Watches()+b.Watches())
}

func TestAnAnswerToAnEarlierProcessResolvesNoFuture(t *testing.T) {
	b, askers := start(t, anyTransport), make(chan *actor.PID, 1)
	pid := b.spawn("slow", func(ctx actor.Context) {
		if ctx.Sender() != nil {
			askers <- ctx.Sender()
		}
	})
	before := start(t, anyTransport)
	before.RequestFuture(pid, []byte("old"), patience)
	old := wait.Receive(t, patience, askers)
	require.NoError(t, before.Shutdown(t.Context()))

	after := startOn(t, anyTransport.Worker(t), before.Address())
	causes := events[*actorwire.Undelivered](after, 1)
	future := after.RequestFuture(actor.NewPID(pid.Address, pid.Id), []byte("new"), patience)
	current := wait.Receive(t, patience, askers)
	require.Equal(t, old.Id, current.Id)
	b.Send(old, []byte("old"))
	b.Send(current, []byte("new"))
	answer, err := future.Result()
	require.NoError(t, err)
	require.Equal(t, []byte("new"), answer)
	require.Equal(t, []byte("old"), wait.Receive(t, patience, causes).Message)
}
