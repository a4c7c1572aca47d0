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
	"github.com/tagwire/tagwire/internal/testutil/sockets"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

var (
	echoKind  = actorwire.WithKind("echo", actor.PropsFromFunc(echo))
	waitsLong = actorwire.WithListenerWait(time.Hour)
)

// lose returns an actor of a node that n has used, and then seen end.
func (n *node) lose() *actor.PID {
	old := startOn(n.t, anyTransport.Worker(n.t), sockets.Address(n.t))
	pid := old.spawn("echo", echo)
	ended := n.watch(pid)
	n.ping(pid)
	require.NoError(n.t, old.Shutdown(testutil.Context(n.t)))
	wait.Receive(n.t, patience, ended)
	return pid
}

func (n *node) spawnAt(address string) <-chan error {
	ctx, spawned := testutil.Context(n.t), make(chan error, 1)
	go func() {
		_, err := n.Node.Spawn(ctx, address, "echo")
		spawned <- err
	}()
	return spawned
}

// waitingSpawn is spawnAt, and returns once that has found no listener.
func (n *node) waitingSpawn(address string) <-chan error {
	spawned := n.spawnAt(address)
	wait.ParkedIn(n.t, patience, "awaitListener")
	return spawned
}

// stallShutdown starts a Shutdown that waits for a message to an absent node, until ctx ends.
func (n *node) stallShutdown(ctx context.Context) <-chan error {
	n.Send(actor.NewPID(sockets.Address(n.t), "absent"), []byte{})
	return wait.Blocked(n.t, patience, func() error { return n.Shutdown(ctx) })
}

func TestASpawnWaitsForANodeThatIsRestarting(t *testing.T) {
	a := start(t, anyTransport, waitsLong)
	pid := a.lose()
	spawned := a.waitingSpawn(pid.Address)
	require.Never(t, func() bool { return len(spawned) > 0 }, 100*time.Millisecond, time.Millisecond)
	_, err := a.ask(pid, []byte("does not wait with it"))
	require.ErrorIs(t, err, actor.ErrDeadLetter)
	startOn(t, anyTransport.Worker(t), pid.Address, echoKind)
	require.NoError(t, wait.Receive(t, patience, spawned))
}

func TestASpawnOutwaitsANodeThatIsShuttingDown(t *testing.T) {
	dials := make(chan struct{})
	count := tagwire.Admit(func(tagwire.Peer) error {
		select {
		case dials <- struct{}{}:
		default:
		}
		return nil
	})
	a, addr := start(t, anyTransport, waitsLong), sockets.Address(t)
	old := startOn(t, anyTransport.Worker(t), addr, waitsLong, actorwire.WithListenOptions(count))
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	down := old.stallShutdown(ctx)
	spawned := a.spawnAt(addr)
	for range 4 { // more than a try, a look for a listener and another try
		wait.Receive(t, patience, dials)
	}
	giveUp()
	require.ErrorIs(t, wait.Receive(t, patience, down), context.Canceled)
	startOn(t, anyTransport.Worker(t), addr, echoKind)
	require.NoError(t, wait.Receive(t, patience, spawned))
}

func TestASpawnThatHasWaitedReportsARejection(t *testing.T) {
	a := start(t, anyTransport, waitsLong)
	addr := a.lose().Address
	spawned := a.waitingSpawn(addr)
	reject := tagwire.Admit(func(tagwire.Peer) error { return errors.New("not on the list") })
	startOn(t, anyTransport.Worker(t), addr, echoKind, actorwire.WithListenOptions(reject))
	require.ErrorContains(t, wait.Receive(t, patience, spawned), "not on the list")
}

func TestASpawnDoesNotWaitAtAListenerThatIsNoNode(t *testing.T) {
	ln, err := anyTransport.Worker(t).Listen(sockets.Address(t))
	require.NoError(t, err)
	spawned := start(t, anyTransport, waitsLong).spawnAt(ln.Addr().String())
	ep, err := ln.Accept(testutil.Context(t))
	require.NoError(t, err)
	require.NoError(t, ep.SetHandlers(nil))
	require.ErrorContains(t, wait.Receive(t, patience, spawned), "no actorwire node")
}

func TestTheEndOfASpawnsWaitCutsNoHandshakeShort(t *testing.T) {
	for listenerWait := 50 * time.Millisecond; ; listenerWait *= 2 {
		var dials atomic.Int32
		handshake := 2 * listenerWait
		slow := tagwire.Admit(func(tagwire.Peer) error {
			if dials.Add(1) == 1 {
				return errors.New("not yet")
			}
			time.Sleep(handshake)
			return nil
		})
		a := start(t, anyTransport, actorwire.WithListenerWait(listenerWait))
		b := start(t, anyTransport, echoKind, actorwire.WithListenOptions(slow))
		err := wait.Receive(t, patience, a.spawnAt(b.Address()))
		if dials.Load() > 1 { // or else the first dial took the whole wait
			require.NoError(t, err)
			return
		}
		require.Less(t, listenerWait, 2*time.Second, "the spawn never dials again: %v", err)
	}
}

func TestTheEndOfALongWaitStartsNoOther(t *testing.T) {
	a := start(t, anyTransport, waitsLong)
	pid := a.lose()
	ctx, expire := wait.Deadline(t.Context())
	spawned := wait.Blocked(t, patience, func() error {
		_, err := a.Node.Spawn(ctx, pid.Address, "echo")
		return err
	})
	wait.ParkedIn(t, patience, "awaitListener")
	a.ForgetLosses()
	expire()
	require.ErrorIs(t, wait.Receive(t, patience, spawned), context.DeadlineExceeded)
	_, err := a.ask(pid, []byte("gets one dial"))
	require.ErrorIs(t, err, actor.ErrDeadLetter)
}

func TestShutdownEndsASpawnsWait(t *testing.T) {
	t.Run("at a lost address", func(t *testing.T) {
		a := start(t, anyTransport, waitsLong)
		spawned := a.waitingSpawn(a.lose().Address)
		require.NoError(t, a.Shutdown(testutil.Context(t)))
		require.ErrorIs(t, wait.Receive(t, patience, spawned), tagwire.ErrClosed)
	})
	t.Run("at a new one", func(t *testing.T) {
		a := start(t, anyTransport, waitsLong)
		spawned := a.spawnAt(sockets.Address(t))
		wait.ParkedIn(t, patience, "endpointTo")
		require.NoError(t, a.Shutdown(context.Background()))
		require.ErrorIs(t, wait.Receive(t, patience, spawned), tagwire.ErrClosed)
	})
	t.Run("beside a message", func(t *testing.T) {
		a, addr := start(t, anyTransport, waitsLong), sockets.Address(t)
		a.Send(actor.NewPID(addr, "absent"), []byte{})
		wait.ParkedIn(t, patience, "(*Sleeper).Sleep") // a dial has failed
		spawned := a.spawnAt(addr)
		wait.ParkedIn(t, patience, "endpointTo")
		ctx, expire := wait.Deadline(t.Context())
		expire()
		require.ErrorContains(t, a.Shutdown(ctx), "while waiting for the listener")
		require.ErrorIs(t, wait.Receive(t, patience, spawned), tagwire.ErrClosed)
	})
}

func TestALaterShutdownKeepsItsDeadline(t *testing.T) {
	a := start(t, anyTransport, waitsLong)
	first := a.stallShutdown(t.Context())
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	later := wait.Blocked(t, patience, func() error { return a.Shutdown(ctx) })
	require.ErrorIs(t, wait.Receive(t, patience, later), context.DeadlineExceeded)
	require.ErrorIs(t, wait.Receive(t, patience, first), context.DeadlineExceeded)
}
