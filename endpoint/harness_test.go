package endpoint

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/completion"
	"github.com/tagwire/tagwire/internal/config"
	"github.com/tagwire/tagwire/internal/connect"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// harness is a worker's endpoints, with time stopped and in one goroutine. Nothing polls
// unless the test or a receive does, so a message stays in its ring until then.
type harness struct {
	Receiver // the worker's

	t      *testing.T
	pool   *actors.Pool
	shared *Shared

	sockets  bool // its connections cannot be read in place
	syscalls bool // and each Post costs one
}

func newHarness(t *testing.T, changes ...func(*config.Config)) *harness {
	cfg := config.Default()
	cfg.Logger = slog.New(slog.DiscardHandler)
	for _, change := range changes {
		change(&cfg)
	}
	b := &harness{t: t}
	var err error
	b.pool, err = actors.NewPool(actors.PoolOptions{CQs: 1, Clock: b})
	require.NoError(t, err)
	ref, err := b.pool.Shared()
	require.NoError(t, err)
	memory := memh.NewTable(nil)
	b.shared = NewShared(&cfg, b.pool, ref, memory)
	b.Receiver = b.shared.Receiver()
	ref.Spawn(nil, b)
	t.Cleanup(func() {
		b.shared.Close()
		require.Zero(t, b.shared.Holdings().Budget)
		ref.Tell(ref.Stop)
		b.pool.Close()
		require.NoError(t, memory.Close())
	})
	return b
}

func (*harness) Now() time.Duration { return 0 }

func (*harness) AfterFunc(time.Duration, func()) func() bool { return func() bool { return true } }

func (*harness) Receive(ctx actor.Context) {
	if f, ok := ctx.Message().(func()); ok {
		f()
	}
}

func (b *harness) step() (worked bool) { return slices.ContainsFunc(b.pool.CQs(), (*actors.CQ).Step) }

func (b *harness) run() {
	for b.step() {
		continue
	}
}

// wait polls for as long as a waiter would, and no longer.
func (b *harness) wait(f actors.Future[Info]) (Info, error) {
	b.t.Helper()
	for !actors.Resolved(f) {
		require.True(b.t, b.step(), "the receive would wait for ever")
	}
	return f.Wait()
}

// next receives one of the messages that ring.send makes.
func (b *harness) next(r *receiver, match proto.Match) Info {
	b.t.Helper()
	buf := make([]byte, 8)
	info, err := b.wait(r.RecvAsync(b.t.Context(), match, buf))
	require.NoError(b.t, err)
	require.Equal(b.t, []byte{byte(info.Tag)}, buf[:info.Len])
	return info
}

// ring is a connection that can be read in place. The test plays the peer.
type ring struct {
	*Endpoint

	bell    *hwio.Bell
	input   []hwio.Frame
	inPlace int    // messages that were taken so
	looks   int    // at the head of input
	granted uint64 // credit for tagged messages
	answers int    // messages that it sends for each that it gets

	syscalls bool
	posts    [][]uint8 // the kinds of their frames, if syscalls

	stalls   func() // if set, the next Post calls it and stops within its first frame
	midFrame bool
	wake     func() // if set, a Post defers it, as it does the doorbell of a peer that sleeps
}

// connect adds a peer, which has yet to be accepted.
func (b *harness) connect() *ring {
	r := &ring{syscalls: b.syscalls}
	var conn hwio.Conn = (*ringConn)(r)
	if b.sockets {
		conn = struct{ hwio.Conn }{conn}
	}
	var err error
	b.shared.ref.Tell(func() {
		r.Endpoint, err = b.shared.Spawn(&connect.Session{Conns: []hwio.Conn{conn}})
	})
	require.NoError(b.t, err)
	b.run()
	r.feed(hwio.Header{Kind: wire.KindCredit, A: wire.InitialCredit}, nil)
	b.run()
	b.t.Cleanup(func() {
		r.input = nil
		b.shared.ForceClose(r.Endpoint, hwio.ErrClosed)
		b.run()
	})
	return r
}

func (b *harness) accept() *ring {
	r := b.connect()
	b.shared.Accept(r.Endpoint)
	return r
}

func (r *ring) feed(h hwio.Header, payload []byte) {
	r.input = append(r.input, hwio.Frame{Header: h, Payload: payload})
	r.bell.Ring()
}

// send writes n messages of one byte, with tags that count up.
func (r *ring) send(first uint64, n int) {
	for tag := first; n > 0; tag, n = tag+1, n-1 {
		r.feed(hwio.Header{Kind: wire.KindEager, A: tag}, []byte{byte(tag)})
	}
}

// ringConn is a ring as its lane sees it.
type ringConn ring

func (c *ringConn) Caps() hwio.Caps {
	return hwio.Caps{MaxPayload: wire.MaxEager, Latency: time.Microsecond, Bandwidth: 1 << 30, Syscalls: c.syscalls}
}

func (c *ringConn) Attach(bell *hwio.Bell) error {
	c.bell = bell
	return nil
}

func (c *ringConn) Post(frames []hwio.Frame) (int, error) {
	if stalls := c.stalls; stalls != nil {
		c.stalls, c.midFrame = nil, true
		stalls()
		return 0, nil
	}
	if c.wake != nil {
		completion.Defer(c.bell, c.wake)
	}
	var kinds []uint8
	for _, f := range frames {
		if c.syscalls {
			kinds = append(kinds, f.Header.Kind)
		}
		if f.Header.Kind == wire.KindCredit && wire.Space(f.Header.Code) == wire.Tags {
			c.granted = f.Header.A
		} else if f.Header.Kind == wire.KindEager {
			(*ring)(c).send(f.Header.A, c.answers)
		}
	}
	if c.syscalls {
		c.posts = append(c.posts, kinds)
	}
	return len(frames), nil
}

func (c *ringConn) Poll(sink hwio.Sink) (moved bool, err error) {
	for more := true; more && len(c.input) > 0; moved = true {
		f := c.input[0]
		c.input = c.input[1:]
		more = sink.Deliver(f.Header, f.Payload)
	}
	return moved, nil
}

func (c *ringConn) PeekInline(kind uint8, _ int) (a uint64, payload []byte) {
	c.looks++
	if len(c.input) == 0 || c.input[0].Header != (hwio.Header{Kind: kind, A: c.input[0].Header.A}) {
		return 0, nil
	}
	return c.input[0].Header.A, c.input[0].Payload
}

func (c *ringConn) SkipInline(int) {
	c.input = c.input[1:]
	c.inPlace++
}

func (*ringConn) PostInline(uint8, uint16, uint64, []byte) bool { return false }
func (c *ringConn) Drained() bool                               { return len(c.input) == 0 }
func (c *ringConn) Arm(hwio.Interest) bool                      { return len(c.input) == 0 }
func (c *ringConn) Abandon()                                    { c.midFrame = false }
func (*ringConn) Close() error                                  { return nil }
