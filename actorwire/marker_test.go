package actorwire_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/actorwire"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// ownMailbox shows nothing of the one inside it.
type ownMailbox struct{ actor.Mailbox }

var everyMailbox = map[string]actor.MailboxProducer{
	"unbounded": actor.Unbounded(),
	"bounded":   actor.Bounded(1024),
	"priority":  actor.UnboundedPriority(),
	"lockfree":  actor.UnboundedLockfree(),
	"own":       func() actor.Mailbox { return ownMailbox{actor.Unbounded()()} },
}

// ranked is a message whose first byte is its priority.
type ranked []byte

func (r ranked) GetPriority() int8 { return int8(r[0]) }

func rankedAt(priority int8, size int) ranked {
	return append(ranked{byte(priority)}, make([]byte, size-1)...)
}

type rankedCodec struct{}

func (rankedCodec) Encode(_ []byte, m any) ([]byte, string, error) { return m.(ranked), "", nil }
func (rankedCodec) Decode(_ string, data []byte) (any, error)      { return append(ranked{}, data...), nil }

// ticker keeps 64 messages of one priority in its own mailbox, until it is stopped.
type ticker struct {
	priority     int8
	ticks, taken atomic.Int64
	stopped      atomic.Bool
}

func (k *ticker) receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		for range 64 {
			ctx.Send(ctx.Self(), rankedAt(k.priority, 1))
		}
	case ranked:
		if len(m) > 1 {
			k.taken.Add(1)
		} else if k.ticks.Add(1); !k.stopped.Load() {
			ctx.Send(ctx.Self(), m)
		}
	}
}

func TestOnlyAFloodOfStarvedMessagesHoldsUpTheirSender(t *testing.T) {
	const messages, size = 192, 100 << 10
	for _, busy := range []int8{2, actor.DefaultPriority, 6} {
		a, b := start(t, anyTransport, actorwire.WithCodec(rankedCodec{})), start(t, anyTransport, actorwire.WithCodec(rankedCodec{}))
		k := &ticker{priority: busy}
		defer k.stopped.Store(true)
		pid := b.spawn("busy", k.receive, actor.WithMailbox(actor.UnboundedPriority()))
		var sent atomic.Int64
		go func() {
			a.Send(pid, rankedAt(0, size))
			for i := range 2 * messages {
				a.Send(pid, rankedAt(busy-int8(i/messages), size))
				sent.Add(1)
			}
		}()
		require.Eventually(t, func() bool { return k.taken.Load() == messages }, patience, time.Millisecond)

		awaitWaiter(t, a, pid)
		require.Never(t, func() bool { return sent.Load() == 2*messages }, 200*time.Millisecond, time.Millisecond)
		k.stopped.Store(true)
		require.Eventually(t, func() bool { return k.taken.Load() == 2*messages+1 }, patience, time.Millisecond)
	}
}

// watchedMailbox counts the markers that it is given, and drops the first.
type watchedMailbox struct {
	actor.Mailbox
	markers *atomic.Int64
}

func (m watchedMailbox) PostUserMessage(message any) {
	if _, ok := actor.UnwrapEnvelopeMessage(message).(actor.AutoReceiveMessage); !ok || m.markers.Add(1) > 1 {
		m.Mailbox.PostUserMessage(message)
	}
}

func TestMarkersAreRepeatedAndLetNothingPastAStuckActor(t *testing.T) {
	const messages, size = 1024, 16 << 10
	a, b := start(t, anyTransport), start(t, anyTransport)
	var markers, sent, deadLetters atomic.Int64
	b.ActorSystem().EventStream.Subscribe(func(event any) {
		if _, ok := event.(*actor.DeadLetterEvent); ok {
			deadLetters.Add(1)
		}
	})
	receive, done := inOrder(t, messages)
	receive, release := heldBack(t, receive)
	slow := b.spawn("slow", func(ctx actor.Context) {
		if receive(ctx); ctx.Sender() != nil {
			ctx.Respond("which no node could encode")
		}
	}, actor.WithMailbox(func() actor.Mailbox { return watchedMailbox{actor.Unbounded()(), &markers} }))
	a.spawn("flooder", flooder(slow, messages, size, &sent))
	require.Eventually(t, func() bool { return markers.Load() > 1 }, patience, time.Millisecond)
	require.Less(t, sent.Load(), int64(8<<20))
	release()
	wait.Receive(t, patience, done)
	require.Zero(t, deadLetters.Load())
}

func TestLowMessagesThatLeftLongAgoDoNotStarveAMarker(t *testing.T) {
	const low, messages, size = 15, 192, 100 << 10
	a, b := start(t, anyTransport, actorwire.WithCodec(rankedCodec{})), start(t, anyTransport, actorwire.WithCodec(rankedCodec{}))
	k := &ticker{priority: actor.DefaultPriority}
	defer k.stopped.Store(true)
	receive, release := heldBack(t, func(ctx actor.Context) {
		if _, ok := ctx.Message().(ranked); ok {
			k.receive(ctx)
		}
	})
	mailbox := actor.UnboundedPriority()()
	pid := b.spawn("busy", receive, actor.WithMailbox(func() actor.Mailbox { return mailbox }))
	for range low {
		a.Send(pid, rankedAt(0, size))
	}
	require.Eventually(t, func() bool { return mailbox.UserMessageCount() == low }, patience, time.Millisecond)
	release()
	require.Eventually(t, func() bool { return k.taken.Load() == low }, patience, time.Millisecond)

	for range 64 {
		b.Send(pid, rankedAt(k.priority, 1))
	}
	go func() {
		for range messages {
			a.Send(pid, rankedAt(k.priority, size))
		}
	}()
	require.Eventually(t, func() bool { return k.taken.Load() == low+messages }, patience, time.Millisecond)
}

func TestNewLowMessagesDoNotStarveAMarkerForThoseThatHaveLeft(t *testing.T) {
	const low, lowSize, messages, size = 1024, 2 << 10, 192, 100 << 10
	a, b := start(t, anyTransport, actorwire.WithCodec(rankedCodec{})), start(t, anyTransport, actorwire.WithCodec(rankedCodec{}))
	k := &ticker{priority: 0}
	defer k.stopped.Store(true)
	pid := b.spawn("busy", k.receive, actor.WithMailbox(actor.UnboundedPriority()))
	for sent := int64(1); sent <= low; sent++ {
		if a.Send(pid, rankedAt(0, lowSize)); sent%64 == 0 {
			require.Eventually(t, func() bool { return k.taken.Load() == sent }, patience, time.Millisecond)
		}
	}

	for range 64 {
		b.Send(pid, rankedAt(actor.DefaultPriority, 1))
	}
	go func() {
		for range messages {
			a.Send(pid, rankedAt(0, 2))
			a.Send(pid, rankedAt(actor.DefaultPriority, size))
		}
	}()
	require.Eventually(t, func() bool { return k.taken.Load() == low+messages }, patience, time.Millisecond)
}

func TestMessagesThatMarkersOvertakeStillHoldUpTheirSender(t *testing.T) {
	const rounds, high, size = 100, 7, 100 << 10
	a, b := start(t, anyTransport, actorwire.WithCodec(rankedCodec{})), start(t, anyTransport, actorwire.WithCodec(rankedCodec{}))
	k := &ticker{priority: actor.DefaultPriority}
	defer k.stopped.Store(true)
	pid := b.spawn("busy", k.receive, actor.WithMailbox(actor.UnboundedPriority()))
	var starved atomic.Int64
	go func() {
		for range rounds {
			a.Send(pid, rankedAt(0, size))
			starved.Add(size)
			for range high {
				a.Send(pid, rankedAt(k.priority, size))
			}
		}
	}()
	awaitWaiter(t, a, pid)
	require.Never(t, func() bool { return starved.Load() > 4<<20 }, 500*time.Millisecond, time.Millisecond)
	k.stopped.Store(true)
	require.Eventually(t, func() bool { return k.taken.Load() == rounds*(1+high) }, patience, time.Millisecond)
}

// askCounter is a message, and its own codec.
type askCounter struct{ asked atomic.Int64 }

func (c *askCounter) GetPriority() int8                        { return int8(c.asked.Add(1)) }
func (*askCounter) Encode([]byte, any) ([]byte, string, error) { return nil, "", nil }
func (c *askCounter) Decode(string, []byte) (any, error)       { return c, nil }

func TestNoPriorityIsAskedForTheDefaultMailbox(t *testing.T) {
	c := new(askCounter)
	a, b := start(t, anyTransport, actorwire.WithCodec(c)), start(t, anyTransport, actorwire.WithCodec(c))
	arrived := make(chan struct{})
	a.Send(b.spawn("plain", func(ctx actor.Context) {
		if ctx.Message() == c {
			close(arrived)
		}
	}), c)
	wait.Receive(t, patience, arrived)
	require.Zero(t, c.asked.Load())
}

func TestMarkersShareNoSenderAndACopyOfOneTakesAnswers(t *testing.T) {
	const messages, size = 1024, 16 << 10
	a, b := start(t, anyTransport), start(t, anyTransport)
	var sent atomic.Int64
	var markers atomic.Int64
	markers.Store(1) // so that none is dropped
	senders := make(chan *actor.PID, 64)
	receive, release := heldBack(t, func(ctx actor.Context) {
		if ctx.Sender() != nil && len(senders) < cap(senders) {
			senders <- ctx.Sender()
		}
	})
	slow := b.spawn("slow", receive, actor.WithMailbox(func() actor.Mailbox { return watchedMailbox{actor.Unbounded()(), &markers} }))
	a.spawn("flooder", flooder(slow, messages, size, &sent))
	require.Eventually(t, func() bool { return markers.Load() > 2 }, patience, time.Millisecond)
	release()
	first, second := wait.Receive(t, patience, senders), wait.Receive(t, patience, senders)
	require.NotSame(t, first, second, "a PID keeps the node that first resolved it")
	undelivered := events[*actorwire.Undelivered](b, 1)
	b.Send(actor.NewPID(first.Address, first.Id), "which no node could encode")
	require.Empty(t, undelivered)
	require.Eventually(t, func() bool { return sent.Load() == messages*size }, patience, time.Millisecond)
}
