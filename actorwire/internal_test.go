package actorwire

import (
	"log/slog"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/property"
)

func quietSystem() *actor.ActorSystem {
	return actor.NewActorSystem(actor.WithDeadLetterThrottleInterval(time.Millisecond),
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
}

func TestRecordsComeBackAsTheyWent(t *testing.T) {
	texts := rapid.SampledFrom([]string{"", "a", "future$1"})
	senders := []*actor.PID{nil, {Address: "here", Id: "a"}, {Address: "there", Id: "b", RequestId: 1 << 31}}
	records := rapid.Custom(func(t *rapid.T) record {
		r := record{
			system: rapid.Bool().Draw(t, "system"), target: texts.Draw(t, "target"), request: rapid.Uint32Max(1).Draw(t, "request"),
			encoding: encoding(rapid.IntRange(0, 2).Draw(t, "encoding")), typeName: texts.Draw(t, "type"),
			sender: rapid.SampledFrom(senders).Draw(t, "sender"), payload: []byte(texts.Draw(t, "payload")),
		}
		if rapid.Bool().Draw(t, "has a header") {
			r.header = rapid.MapOfN(texts, texts, 1, 3).Draw(t, "header")
		}
		return r
	})
	property.Check(t, func(t *rapid.T) {
		var last, got record // both last from one batch to the next
		for _, batch := range rapid.SliceOfN(rapid.SliceOf(records), 1, 3).Draw(t, "batches") {
			var buf []byte
			for _, r := range batch {
				before := len(buf)
				buf = r.append(buf, &last)
				require.LessOrEqual(t, len(buf)-before, r.size())
			}
			s := scanner{rest: buf}
			for _, want := range batch {
				require.NoError(t, got.scan(&s, "here"))
				require.EqualExportedValues(t, want.sender, got.sender)
				want.sender = got.sender
				require.Equal(t, want, got)
			}
			require.False(t, s.more())
		}
	})
}

func FuzzDecoding(f *testing.F) {
	r := record{target: "a", encoding: encodingProtobuf, typeName: "actor.Watch", sender: actor.NewPID("b", "c"), header: map[string]string{"k": "v"}}
	f.Add(r.append(nil, new(record)))
	f.Add(report{7, []fullMailbox{{"a", 9, true}}}.encode())
	f.Add([]byte{flagHeader, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := decodeReport(data); err == nil {
			again, err := decodeReport(r.encode())
			require.NoError(t, err)
			require.Equal(t, r, again)
		}
		var r record
		for s := (scanner{rest: data}); s.more() && r.scan(&s, "") == nil; {
			if _, err := (&decoder{codec: new(codec)}).decode(&r); err != nil {
				require.NotContains(t, err.Error(), "panic:")
			}
		}
	})
}

func TestWhoPassesAFullGate(t *testing.T) {
	const holding, free = true, false
	for i, c := range []struct {
		who             caller
		holding, urgent bool
		stall           time.Duration
		backlog         int
		want            verdict
	}{
		{callerActor, free, false, longStall, window, wait},
		{callerActor, holding, false, -time.Hour, window, wait},
		{callerActor, holding, false, briefStall, window, pass},
		{callerActor, holding, false, briefStall, deadlockLimit, wait},
		{callerActor, holding, false, longStall, deadlockLimit, refuse},
		{callerOther, holding, false, briefStall, window, wait},
		{callerOther, holding, false, longStall, window, pass},
		{callerOther, holding, false, longStall, deadlockLimit, wait},
		{callerInbound, free, false, briefStall, window, pass},
		{callerOther, free, true, 0, window, pass},
		{callerOther, free, true, 0, deadlockLimit, wait},
	} {
		g := backlog{cost: c.backlog, moved: time.Now().Add(-c.stall)}
		require.Equal(t, c.want, g.decide(c.urgent, c.holding, func() caller { return c.who }), "case %d", i)
	}
}

// These two depend on the insides of Proto.Actor.

func TestCallersAreToldApart(t *testing.T) {
	require.Equal(t, callerOther, identifyCaller())
	system, answer := quietSystem(), make(chan caller, 1)
	system.Root.Spawn(actor.PropsFromFunc(func(actor.Context) { answer <- identifyCaller() }))
	require.Equal(t, callerActor, <-answer)

	system.EventStream.Subscribe(func(any) { answer <- identifyCaller() })
	in := inbound{node: &Node{system: system}}
	in.deliverAll([]arrival{{target: "missing"}})
	require.Equal(t, callerInbound, <-answer)
}

func TestMailboxesAreSeenUnlessTheyDrop(t *testing.T) {
	type own struct{ actor.Mailbox }
	for mailbox, blocks := range map[actor.Mailbox]bool{
		actor.Unbounded()(): false, actor.UnboundedLockfree()(): false, actor.Bounded(4)(): true, new(own): true,
	} {
		seen, mayBlock := mailboxOf(actor.NewActorProcess(mailbox))
		require.Same(t, mailbox, seen)
		require.Equal(t, blocks, mayBlock)
	}
	seen, _ := mailboxOf(actor.NewActorProcess(actor.BoundedDropping(4)()))
	require.Nil(t, seen)
}

func TestNonsenseEndsOnlyItsOwnConnection(t *testing.T) {
	ctx, w := testutil.Context(t), testutil.Setup{Transport: "tcp"}.Worker(t)
	system := quietSystem()
	n, err := Start(system, w, "127.0.0.1:0")
	require.NoError(t, err)
	dial := func(greeting []byte) (*tagwire.Endpoint, error) {
		ep, err := w.Dial(ctx, n.Address(), tagwire.Private())
		require.NoError(t, err)
		_, err = ep.Call(ctx, callHello, nil, greeting)
		return ep, err
	}
	_, err = dial([]byte{version + 1})
	require.ErrorContains(t, err, "version 2 of actorwire, not 3")

	ep, err := dial(hello{}.encode())
	require.NoError(t, err)
	var batch []byte
	for _, name := range []string{"actor.Watch", "actor.Unwatch", "actor.Terminated", "actor.Touch"} {
		for _, system := range []bool{true, false} { // each lacks its PID
			batch = (&record{system: system, target: "missing", encoding: encodingProtobuf, typeName: name}).append(batch, new(record))
		}
	}
	require.NoError(t, ep.Send(ctx, tagBatch, batch))
	m, err := ep.RecvMessage(ctx, tagwire.Exact(tagReport))
	require.NoError(t, err)
	require.Equal(t, report{delivered: 1}.encode(), m.Data)

	require.NoError(t, ep.Send(ctx, tagBatch, batch[:len(batch)-1]))
	<-ep.Done()
	require.ErrorContains(t, ep.Err(), "malformed")
	_, err = n.Spawn(ctx, n.Address(), "any")
	require.ErrorIs(t, err, ErrUnknownKind)
	require.NoError(t, n.Shutdown(ctx))
}
