package actors

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tagwire/tagwire/internal/completion"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tagwire/tagwire/hwio"
)

// system is shared by every worker, since making one allocates 32,768 maps. It
// has no goroutines.
var system = sync.OnceValue(func() *actor.ActorSystem {
	return actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler)
	}))
})

// Ref is the address and mailbox of one actor. Tell, After and Now are safe from
// any goroutine once Spawn has returned; the rest belong to the actor.
type Ref struct {
	cq     *CQ
	ownsCQ bool // the CQ ends with the actor

	// The holder of the turn owns these.
	invoker   actor.MessageInvoker
	context   actor.Context
	unwinder  Unwinder // or nil
	children  int      // not yet terminated
	stopping  bool
	stopped   bool
	suspended bool
	crash     *Crashed // set from the first panic on
	held      []any    // arrived while suspended
}

// CQ returns the completion queue that the actor is bound to.
func (r *Ref) CQ() *CQ { return r.cq }

// Spawn starts a at this address, as a child of parent, whose turn the caller
// holds. A nil parent makes a root.
func (r *Ref) Spawn(parent *Ref, a actor.Actor) {
	options := []actor.PropsOption{
		actor.WithMailbox(func() actor.Mailbox { return (*mailbox)(r) }),
		actor.WithSupervisor(windDown{}),
		actor.WithOnInit(func(ctx actor.Context) { r.context = ctx }),
	}
	r.unwinder, _ = a.(Unwinder)
	var spawner actor.SpawnerContext
	if parent == nil {
		spawner = system().Root
		options = append(options, actor.WithGuardian(windDown{}))
	} else {
		spawner = parent.context
		parent.children++
	}
	spawner.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
		a.Receive(ctx)
		r.observe(ctx.Message())
	}, options...))
}

// observe follows the actor's life cycle.
func (r *Ref) observe(message any) {
	switch message.(type) {
	case *actor.Terminated:
		r.children--
		r.stopIfChildless()
	case *actor.Stopped:
		r.stopped = true
		if r.ownsCQ {
			r.cq.stop()
		}
	}
}

// Stop stops the actor once its children have stopped themselves. Stopping them
// from above could reach one that has just gone, and each such dead letter
// leaves a goroutine behind.
func (r *Ref) Stop() {
	if !r.stopping {
		r.stopping = true
		r.stopIfChildless()
	}
}

func (r *Ref) stopIfChildless() {
	if r.stopping && r.children == 0 {
		r.context.Stop(r.context.Self())
	}
}

// Tell sends the actor a message. If its turn is free, the caller may run it at
// once, so the caller must hold no lock that an actor takes.
func (r *Ref) Tell(message any) { r.cq.post(envelope{to: r, message: message}) }

// Wake is Tell for a caller that has work of its own to go on with: it leaves the
// message to the actor's pollers.
func (r *Ref) Wake(message any) {
	cq := r.cq
	// A CQ that has ended is no longer private, and has no poller either.
	if cq.private.Load() || cq.pollers.stopping.Load() || cq.pool.fakeTime {
		r.Tell(message)
		return
	}
	cq.enqueue(envelope{to: r, message: message})
	cq.summon()
}

// Now returns the time on the actor's monotonic clock.
func (r *Ref) Now() time.Duration { return r.cq.pool.clock.Now() }

// After tells the actor message once d has passed.
func (r *Ref) After(d time.Duration, message any) (stop func() bool) {
	return r.cq.pool.clock.AfterFunc(d, func() { r.Tell(message) })
}

// AfterFlagged is After, and also sets due just before, for an actor whose polls are long
// and should make way for the message.
func (r *Ref) AfterFlagged(d time.Duration, message any, due *atomic.Bool) (stop func() bool) {
	return r.cq.pool.clock.AfterFunc(d, func() {
		due.Store(true)
		r.Tell(message)
	})
}

// Defer runs f before the turn is given up, after the messages that are queued.
func (r *Ref) Defer(f Flusher) { r.cq.flushers = append(r.cq.flushers, flusher{f, r}) }

// Copied counts bytes of a large message that the actor has moved.
func (r *Ref) Copied(n int) { r.cq.copied += n }

// Moved counts bytes of any frames that the actor has received, or sent from a queue.
func (r *Ref) Moved(n int) { r.cq.moved += n }

// MadeSyscall counts a system call that the actor has made for a caller.
func (r *Ref) MadeSyscall() { r.cq.group.relay.syscalls.Add(1) }

// Poll adds source, which is part of the actor, to its CQ. Syscalls says that a
// poll of it costs a system call.
func (r *Ref) Poll(source completion.Source, syscalls bool) *hwio.Bell {
	return r.cq.hw.Add(&ownedSource{source, r}, syscalls)
}

// ownedSource blames a source's panics on its actor.
type ownedSource struct {
	source completion.Source
	owner  *Ref
}

func (s *ownedSource) Poll() bool {
	if cq := s.owner.cq; cq.running != s.owner {
		cq.running = s.owner
	}
	return s.owner.suspended || s.source.Poll()
}

func (s *ownedSource) Arm() bool {
	s.owner.cq.running = s.owner
	return !s.owner.suspended && s.source.Arm()
}
