package actorwire_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// On one processor, the actors that an arrival wakes are sure to run while its reader yields.

func TestWhatWokenActorsSendToSeveralNodesArrivesInOrder(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const relays, rounds = 8, 300
	each(t, func(t *testing.T, s testutil.Setup) {
		source, middle := start(t, s), start(t, s)
		var sinks, pids []*actor.PID
		var ends []<-chan struct{}
		for _, n := range []*node{source, start(t, s)} {
			receive, done := inOrder(t, relays*rounds)
			sinks, ends = append(sinks, n.spawn("sink", receive)), append(ends, done)
		}
		for i := range relays {
			pids = append(pids, middle.spawn(fmt.Sprint("relay", i), func(ctx actor.Context) {
				if m, ok := ctx.Message().([]byte); ok {
					for _, sink := range sinks {
						ctx.Send(actor.NewPID(sink.Address, sink.Id), m)
					}
				}
				echo(ctx)
			}))
		}
		for round := range rounds {
			for i, pid := range pids {
				source.Send(pid, numbered(i, round, 0))
			}
			source.ping(pids[round%relays])
		}
		for _, done := range ends {
			wait.Receive(t, patience, done)
		}
	})
}

func TestAnAnswerLeavesThoughItsActorNeverReturns(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	a, b := start(t, anyTransport), start(t, anyTransport)
	a.ping(b.spawn("echo", echo)) // so that both links are up
	pid := b.spawn("busy", func(ctx actor.Context) {
		if echo(ctx); ctx.Sender() != nil {
			for t.Context().Err() == nil { //nolint:revive // it keeps the processor
			}
		}
	})
	reply, err := a.ask(pid, []byte("x"))
	require.NoError(t, err)
	require.Equal(t, []byte("x"), reply)
}
