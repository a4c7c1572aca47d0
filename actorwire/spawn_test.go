package actorwire_test

import (
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tagwire/tagwire/actorwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

func TestASpawnedActorHasAParent(t *testing.T) {
	props := actor.PropsFromFunc(func(ctx actor.Context) {
		if ctx.Sender() != nil && assert.NotNil(t, ctx.Parent()) {
			ctx.Send(ctx.Parent(), "working")
		}
		echo(ctx)
	})
	a, b := start(t, anyTransport), start(t, anyTransport, actorwire.WithKind("child", props))
	pid, err := a.Node.Spawn(testutil.Context(t), b.Address(), "child")
	require.NoError(t, err)
	a.ping(pid)
}

func TestSpawnsRunOneProducerAtATime(t *testing.T) {
	var running atomic.Int32
	props := actor.PropsFromProducer(func() actor.Actor {
		running.Add(1)
		defer running.Add(-1)
		for range 1000 {
			runtime.Gosched()
		}
		assert.EqualValues(t, 1, running.Load())
		return actor.ReceiveFunc(echo)
	})
	a, b := start(t, anyTransport), start(t, anyTransport, actorwire.WithKind("echo", props))
	ctx := testutil.Context(t)
	var spawns errgroup.Group
	for range 32 {
		spawns.Go(func() error {
			_, err := a.Node.Spawn(ctx, b.Address(), "echo")
			return err
		})
	}
	require.NoError(t, spawns.Wait())
}

func TestASpawnSaysThatTheActivatorsNameIsTaken(t *testing.T) {
	a, b := start(t, anyTransport), start(t, anyTransport, echoKind)
	require.NoError(t, b.StopFuture(b.ActorSystem().NewLocalPID("activator")).Wait())
	b.spawn("activator", echo)
	_, err := a.Node.Spawn(testutil.Context(t), b.Address(), "echo")
	require.ErrorContains(t, err, "has the name activator")
}

func TestTheActivatorLastsAsLongAsItsNode(t *testing.T) {
	a, b := start(t, anyTransport), start(t, anyTransport)
	ended := a.watch(actor.NewPID(b.Address(), "activator"))
	a.ping(b.spawn("echo", echo)) // behind the watch
	require.NoError(t, b.Shutdown(testutil.Context(t)))
	require.Equal(t, actor.TerminatedReason_AddressTerminated, wait.Receive(t, patience, ended).Why)
}
