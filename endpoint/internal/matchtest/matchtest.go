// Package matchtest gives the tests of packages match, rndv and rpc a matcher, and peers
// with no endpoint or connection. Time stands still, and actors run only in [Env.Run].
package matchtest

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/budget"
	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// MaxMessage is the limit of an Env's matcher.
const MaxMessage = 4 << 20

// Env stands in for a worker. One actor stands in for all of its endpoints.
type Env struct {
	Matcher match.Matcher
	Budget  *budget.Budget
	Memory  *memh.Table
	Pool    *actors.Pool
	Ref     *actors.Ref
	Log     *slog.Logger
	// OnMessage gets the actor's messages, other than lane.Copied and match.Regrant.
	OnMessage func(message any)
	// Posted is the frames that the hosts were given, until the test clears it.
	Posted []hwio.Frame

	t      *testing.T
	class  budget.Class
	timers []func()
}

type stop struct{}

// New returns an Env that lasts until the test ends.
func New(t *testing.T) *Env {
	e := &Env{
		t: t, Budget: budget.New(64<<20, 1<<20, wire.InitialCredit), Memory: memh.NewTable(nil),
		Log: slog.New(slog.DiscardHandler), OnMessage: func(any) {},
	}
	var err error
	e.Pool, err = actors.NewPool(actors.PoolOptions{CQs: 1, Clock: e})
	require.NoError(t, err)
	e.Ref, err = e.Pool.Shared()
	require.NoError(t, err)
	e.Matcher.MaxMessage, e.Matcher.Copier = MaxMessage, lane.NewCopier(e.Pool, e.Log)
	e.Ref.Spawn(nil, e)
	t.Cleanup(func() {
		e.Matcher.Copier.Close()
		e.Ref.Tell(stop{})
		e.Run()
		e.Pool.Close()
	})
	return e
}

// Receive implements actor.Actor.
func (e *Env) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case stop:
		e.Ref.Stop()
	case *lane.Copied:
		m.Owner.Copied(m.Err)
	case match.Regrant:
		m.Peer.Regrant()
	case *actors.Crashed:
		e.t.Errorf("%v\n%s", m.Err, m.Stack)
	default:
		e.OnMessage(m)
	}
}

// Now implements actors.Clock.
func (*Env) Now() time.Duration { return 0 }

// AfterFunc implements actors.Clock. A timer waits for Tick, and cannot be stopped.
func (e *Env) AfterFunc(_ time.Duration, f func()) func() bool {
	e.timers = append(e.timers, f)
	return func() bool { return false }
}

// Tick fires every timer that is set.
func (e *Env) Tick() {
	timers := e.timers
	e.timers = nil
	for _, f := range timers {
		f()
	}
}

// Run runs the actors, the copy lane among them, until none has anything to do.
func (e *Env) Run() {
	for slices.ContainsFunc(e.Pool.CQs(), (*actors.CQ).Step) {
		continue
	}
}

// Host is a match.Host that records what is posted.
type Host struct{ *Env }

// Wrap implements match.Host.
func (Host) Wrap(err error) error { return fmt.Errorf("peer: %w", err) }

// AwaitsAccept implements match.Host.
func (Host) AwaitsAccept() bool { return false }

// PrepareAbort implements match.Host.
func (Host) PrepareAbort(cause error) error { return cause }

// Post implements match.Host.
func (h Host) Post(p *lane.Packet) {
	if h.Posted = append(h.Posted, p.Frame); p.Sender != nil {
		p.Sender.Returned(true)
	}
}

// PostWithNext implements match.Host.
func (h Host) PostWithNext(p *lane.Packet) { h.Post(p) }

// Violated implements match.Host.
func (h Host) Violated(err error) { h.t.Error(err) }

// AwaitBudget implements match.Host.
func (Host) AwaitBudget(string) {}

// InitPeer readies p, with its first credit. It has yet to be accepted.
func (e *Env) InitPeer(p *match.Peer, space wire.Space, consumer match.Consumer) {
	p.Init(match.Wiring{
		Host: Host{e}, Ref: e.Ref, Log: e.Log, Matcher: &e.Matcher, Space: space,
		Budget: e.Budget, Class: &e.class, Consumer: consumer,
	})
	p.GrantFirstCredit()
	e.Posted = nil
}

// Recv is a posted receive, and its result once it is Done.
type Recv struct {
	Done bool
	Info match.Info
	Err  error

	op *match.Recv
}

// Holds implements match.Promise.
func (r *Recv) Holds(actors.Ticket) bool { return !r.Done }

// Resolve implements match.Promise.
func (r *Recv) Resolve(info match.Info, err error) { r.Done, r.Info, r.Err = true, info, err }

// Cancel acts as the end of the receive's context does.
func (r *Recv) Cancel(cause error) { r.op.Cancel(actors.Ticket{}, cause) }

// Recv posts a receive into one buffer, or into several, from a peer or from any.
func (e *Env) Recv(from *match.Peer, tags proto.Match, bufs ...[]byte) *Recv {
	m := &e.Matcher
	m.Lock()
	defer m.Unlock()
	r := &Recv{op: m.NewRecv(from, tags, match.IntoBuffer)}
	if r.op.Promise = r; len(bufs) == 1 {
		e.Memory.HoldInto(&r.op.Target.BufferRef, bufs[0])
	} else {
		r.op.Target.Gather(e.Memory, bufs)
	}
	m.Post(r.op)
	return r
}
