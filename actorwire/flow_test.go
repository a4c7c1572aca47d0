package actorwire_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/router"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/actorwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// heldBack makes an actor wait at its start until the returned function is called.
func heldBack(t *testing.T, receive actor.ReceiveFunc) (actor.ReceiveFunc, func()) {
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return func(ctx actor.Context) {
		<-released
		receive(ctx)
	}, release
}

// flooder is an actor that sends all its messages while it starts.
func flooder(to *actor.PID, messages, size int, sent *atomic.Int64) actor.ReceiveFunc {
	return func(ctx actor.Context) {
		if _, ok := ctx.Message().(*actor.Started); ok {
			for serial := range messages {
				ctx.Send(to, numbered(0, serial, size))
				sent.Add(int64(size))
			}
		}
	}
}

func awaitWaiter(t *testing.T, n *node, pid *actor.PID) {
	require.Eventually(t, func() bool { return n.HasWaiter(pid.Address) }, patience, time.Millisecond)
}

func TestASenderWaitsForASlowActorAndOthersGoOn(t *testing.T) {
	for size, bound := range map[int]int{1 << 10: 8 << 20, 1 << 20: 40 << 20} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			each(t, func(t *testing.T, s testutil.Setup) {
				a, b := start(t, s), start(t, s)
				messages := 2 * bound / size
				receive, done := inOrder(t, messages)
				receive, release := heldBack(t, receive)
				slow := b.spawn("slow", receive)
				var sent atomic.Int64
				a.spawn("flooder", flooder(slow, messages, size, &sent))
				awaitWaiter(t, a, slow)
				a.ping(b.spawn("echo", echo))
				require.Less(t, sent.Load(), int64(bound))
				release()
				wait.Receive(t, patience, done)
			})
		})
	}
}

func TestAWaitingSenderGoesOnWhenItsReceiverEnds(t *testing.T) {
	const messages, size = 1000, 16 << 10
	for _, ending := range []string{"actor", "node"} {
		t.Run(ending, func(t *testing.T) {
			a, b := start(t, anyTransport), start(t, anyTransport)
			receive, _ := heldBack(t, echo)
			slow := b.spawn("slow", receive)
			var sent atomic.Int64
			sender := a.spawn("flooder", flooder(slow, messages, size, &sent))
			awaitWaiter(t, a, slow)
			if ending == "node" {
				require.NoError(t, b.Shutdown(t.Context()))
			} else {
				b.ActorSystem().ProcessRegistry.Remove(slow) // as a stop does, though its mailbox stays full
			}
			_, err := a.ask(sender, &actor.Touch{})
			require.NoError(t, err)
			require.EqualValues(t, messages*size, sent.Load())
		})
	}
}

var mailboxes = map[string]actor.MailboxProducer{"unbounded": actor.Unbounded(), "bounded": actor.Bounded(64)}

func TestActorsThatFloodEachOtherFinish(t *testing.T) {
	const messages, size = 4000, 4 << 10
	for name, mailbox := range mailboxes {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, s testutil.Setup) {
				nodes := []*node{start(t, s), start(t, s)}
				var spawned sync.WaitGroup
				spawned.Add(len(nodes))
				var done []<-chan struct{}
				for i, n := range nodes {
					flood := flooder(actor.NewPID(nodes[1-i].Address(), "both"), messages, size, new(atomic.Int64))
					receive, finished := inOrder(t, messages)
					n.spawn("both", func(ctx actor.Context) {
						spawned.Wait()
						flood(ctx)
						receive(ctx)
					}, actor.WithMailbox(mailbox))
					done = append(done, finished)
					spawned.Done()
				}
				wait.Receive(t, patience, done[0])
				wait.Receive(t, patience, done[1])
			})
		})
	}
}

// Each node's one actor answers the other's requests, and takes the answers to its own.
func TestFloodsOfRequestsBothWaysFinish(t *testing.T) {
	const messages, size = 10_000, 4 << 10
	each(t, func(t *testing.T, s testutil.Setup) {
		nodes := []*node{start(t, s), start(t, s)}
		var pids []*actor.PID
		var done []<-chan struct{}
		for _, n := range nodes {
			receive, finished := inOrder(t, messages)
			done = append(done, finished)
			pids = append(pids, n.spawn("both", func(ctx actor.Context) {
				if echo(ctx); ctx.Sender() == nil {
					receive(ctx)
				}
			}))
		}
		for i, n := range nodes {
			go func() {
				for serial := range messages {
					n.RequestWithCustomSender(pids[1-i], numbered(0, serial, size), pids[i])
				}
			}()
		}
		wait.Receive(t, patience, done[0])
		wait.Receive(t, patience, done[1])
	})
}

func TestFloodsToMissingActorsBothWaysAreAllAnswered(t *testing.T) {
	const messages = 20_000
	nodes := []*node{start(t, anyTransport), start(t, anyTransport)}
	done := make(chan struct{})
	for i, n := range nodes {
		answers, missing := 0, actor.NewPID(nodes[1-i].Address(), "missing")
		counter := n.spawn("counter", func(ctx actor.Context) {
			if _, ok := ctx.Message().(*actor.DeadLetterResponse); ok {
				if answers++; answers == messages {
					done <- struct{}{}
				}
			}
		})
		go func() {
			for range messages {
				n.RequestWithCustomSender(missing, []byte{}, counter)
			}
		}()
	}
	wait.Receive(t, patience, done)
	wait.Receive(t, patience, done)
}

func TestUndeliveredHasTheMessageAsItWasSent(t *testing.T) {
	a := start(t, anyTransport)
	causes := events[*actorwire.Undelivered](a, 1)
	to, from := actor.NewPID("no address", "to"), a.spawn("from", func(actor.Context) {})
	a.RequestWithCustomSender(to, []byte("hello"), from)
	require.Equal(t, actor.DeadLetterEvent{PID: to, Message: []byte("hello"), Sender: from}, wait.Receive(t, patience, causes).DeadLetterEvent)
}

func TestASenderGoesOnThoughAMailboxNeverEmpties(t *testing.T) {
	for kind, mailbox := range everyMailbox {
		t.Run(kind, func(t *testing.T) { floodBusyActor(t, mailbox) })
	}
}

func floodBusyActor(t *testing.T, mailbox actor.MailboxProducer) {
	const ticks, messages, size = 64, 48, 1 << 20
	for _, name := range []string{"busy", "router"} {
		t.Run(name, func(t *testing.T) {
			a, b := start(t, anyTransport), start(t, anyTransport)
			receive, done := inOrder(t, messages)
			busy := b.spawn("busy", func(ctx actor.Context) {
				switch ctx.Message().(type) {
				case *actor.Started:
					for range ticks {
						ctx.Send(ctx.Self(), "tick")
					}
				case string:
					ctx.Send(ctx.Self(), "tick")
				}
				receive(ctx)
			}, actor.WithMailbox(mailbox))
			defer b.Stop(busy)
			b.spawnRouter("router", router.NewRandomGroup(b.ActorSystem().NewLocalPID("busy")))
			a.spawn("flooder", flooder(actor.NewPID(b.Address(), name), messages, size, new(atomic.Int64)))
			wait.Receive(t, patience, done)
		})
	}
}

func TestABusyRouteeHidesNoSlowOne(t *testing.T) {
	const messages, size = 32 << 10, 1 << 10
	a, b := start(t, anyTransport), start(t, anyTransport)
	var ticks, sent atomic.Int64
	busy := b.spawn("busy", func(ctx actor.Context) {
		switch ctx.Message().(type) {
		case *actor.Started, string:
			ticks.Add(1)
			ctx.Send(ctx.Self(), "tick")
		}
	})
	defer b.Stop(busy)
	receive, done := inOrder(t, messages)
	receive, release := heldBack(t, receive)
	b.spawn("slow", receive)
	local := b.ActorSystem().NewLocalPID
	pid := b.spawnRouter("router", router.NewBroadcastGroup(local("busy"), local("slow")))
	a.spawn("flooder", flooder(pid, messages, size, &sent))
	awaitWaiter(t, a, pid)
	enough := ticks.Load() + 32*messages
	require.Eventually(t, func() bool { return ticks.Load() > enough }, patience, time.Millisecond)
	require.Less(t, sent.Load(), int64(messages*size))
	release()
	wait.Receive(t, patience, done)
}
