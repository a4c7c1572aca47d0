package actorwire_test

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/actorwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/child"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

var patience = testutil.Patience

func TestMain(m *testing.M) {
	child.Main()
	goleak.VerifyTestMain(m)
}

// each runs test over every transport, or in a short run, the first.
func each(t *testing.T, test func(t *testing.T, s testutil.Setup)) {
	transports := testutil.Transports()
	if testing.Short() {
		transports = transports[:1]
	}
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) { test(t, testutil.Setup{Transport: transport}) })
	}
}

// anyTransport is for what does not depend on one.
var anyTransport = testutil.Setup{Transport: testutil.Transports()[0]}

// node is an actor system on a worker of its own.
type node struct {
	*actorwire.Node
	*actor.RootContext
	t      testing.TB
	worker *tagwire.Worker
}

func newSystem(log io.Writer) *actor.ActorSystem {
	brief := actor.WithDeadLetterThrottleInterval(time.Millisecond) // a goroutine sleeps for this long
	return actor.NewActorSystem(brief, actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}))
}

func start(t testing.TB, s testutil.Setup, opts ...actorwire.Option) *node {
	return startOn(t, s.Worker(t), "127.0.0.1:0", opts...)
}

func startOn(t testing.TB, w *tagwire.Worker, addr string, opts ...actorwire.Option) *node {
	system := newSystem(io.Discard)
	n, err := actorwire.Start(system, w, addr, opts...)
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = n.Shutdown(ctx) // a test of closing checks its own result
	})
	return &node{n, system.Root, t, w}
}

// spawn returns a PID as another node would have it, without its local Process.
func (n *node) spawn(name string, receive actor.ReceiveFunc, opts ...actor.PropsOption) *actor.PID {
	_, err := n.RootContext.SpawnNamed(actor.PropsFromFunc(receive, opts...), name)
	require.NoError(n.t, err)
	return actor.NewPID(n.Address(), name)
}

// watch returns what a new actor hears of target's end.
func (n *node) watch(target *actor.PID) <-chan *actor.Terminated {
	ends, watching := make(chan *actor.Terminated, 4), make(chan struct{})
	n.RootContext.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
		switch m := ctx.Message().(type) {
		case *actor.Started:
			ctx.Watch(target)
			close(watching)
		case *actor.Terminated:
			ends <- m
		}
	}))
	wait.Receive(n.t, patience, watching)
	return ends
}

// events returns the node's next events of one type. There must be no more than limit.
func events[T any](n *node, limit int) <-chan T {
	all := make(chan T, limit)
	n.ActorSystem().EventStream.Subscribe(func(event any) {
		if e, ok := event.(T); ok {
			all <- e
		}
	})
	return all
}

func (n *node) ask(pid *actor.PID, message any) (any, error) {
	return n.RequestFuture(pid, message, patience).Result()
}

// ping checks that an echo answers.
func (n *node) ping(pid *actor.PID) {
	n.t.Helper()
	reply, err := n.ask(pid, wrapperspb.String("ping"))
	require.NoError(n.t, err)
	require.Equal(n.t, "ping", reply.(*wrapperspb.StringValue).Value)
}

func echo(ctx actor.Context) {
	if ctx.Sender() != nil {
		ctx.Respond(ctx.Message())
	}
}

// numbered is a message of at least 8 bytes.
func numbered(sender, serial, size int) []byte {
	m := make([]byte, max(size, 8))
	binary.LittleEndian.PutUint32(m, uint32(sender))
	binary.LittleEndian.PutUint32(m[4:], uint32(serial))
	return m
}

func numbersOf(m []byte) (sender, serial int) {
	return int(binary.LittleEndian.Uint32(m)), int(binary.LittleEndian.Uint32(m[4:]))
}

// inOrder is an actor that checks numbered messages, and closes done after total.
func inOrder(t testing.TB, total int) (receive actor.ReceiveFunc, done <-chan struct{}) {
	owed, finished := map[int]int{}, make(chan struct{})
	return func(ctx actor.Context) {
		m, ok := ctx.Message().([]byte)
		if !ok {
			return
		}
		sender, serial := numbersOf(m)
		if serial != owed[sender] {
			t.Errorf("sender %d: message %d came in place of %d", sender, serial, owed[sender])
		}
		owed[sender] = serial + 1
		if total--; total == 0 {
			close(finished)
		}
	}, finished
}
