package endpoint

import (
	"context"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto"
)

// matcher is a match.Matcher, with what it takes to post the program's receives there.
type matcher struct {
	match.Matcher
	memory *memh.Table

	futures actors.Slab[Info] // guarded by the lock
}

func (m *matcher) close(err error) {
	m.Close(err)
	m.Lock()
	defer m.Unlock()
	m.futures = actors.Slab[Info]{}
}

// recvPromise is the match.Promise of a Future[Info].
type recvPromise struct{ actors.Promise[Info] }

func (p *recvPromise) Resolve(info match.Info, err error) { p.Promise.Resolve(publicInfo(info), err) }

func publicInfo(info match.Info) Info {
	if info.From == nil {
		return Info{}
	}
	return Info{info.Tag, info.Len, endpointOf(info.From)}
}

// bind makes f the future of op. The lock is held.
func (r *receiver) bind(op *match.Recv, f actors.Future[Info]) *recvPromise {
	p, ok := op.Promise.(*recvPromise)
	if !ok {
		p = new(recvPromise)
		op.Promise = p
	}
	p.Bind(f, r.group, op)
	return p
}

// check returns why a receive cannot start, or nil.
func (r *receiver) check(ctx context.Context, tags proto.Match) error {
	if tags.Tag&^tags.Mask != 0 {
		return tags.Check()
	}
	if err := ctx.Err(); err != nil {
		return r.scope.From.WrapContextError(tags, err)
	}
	return nil
}

// await posts a receive that has passed check, and waits for it.
func (r *receiver) await(ctx context.Context, tags proto.Match, mode match.Mode, buf []byte, claim *match.Claim) (Info, error) {
	m := r.matcher
	m.Lock()
	f, op := blocking.Get(), m.NewRecv(r.scope.From, tags, mode)
	op.Claim = claim
	m.memory.HoldInto(&op.Target.BufferRef, buf)
	r.bind(op, f)
	m.Post(op)
	m.Unlock()
	return blocking.Await(ctx, f)
}

// async posts a receive that has passed check. It goes into buf, or into target if that
// is not nil, which it takes over.
func (r *receiver) async(ctx context.Context, tags proto.Match, buf []byte, target *lane.Source) actors.Future[Info] {
	m := r.matcher
	m.Lock()
	f, op := m.futures.New(), m.NewRecv(r.scope.From, tags, match.IntoBuffer)
	if target != nil {
		op.Target = *target
	} else {
		m.memory.HoldInto(&op.Target.BufferRef, buf)
	}
	r.bind(op, f).Watch(ctx, &m.Watcher)
	waiting := m.HasPosted(r.scope.From)
	m.Post(op)
	if ahead := waiting && !actors.Resolved(f); ahead != m.PostsAhead.Load() {
		m.PostsAhead.Store(ahead)
	}
	behind := m.Behind()
	if m.Unlock(); behind {
		// Once the posted receives run out, new ones take their messages in place, at a
		// fifth of the cost.
		r.group.Poll()
	}
	return f
}

// blocking supplies the futures of blocking calls.
var blocking actors.Recycler[Info]

func failed[T any](err error) actors.Future[T] {
	var none T
	return actors.Settle(actors.NewFuture[T](), none, err)
}
