package endpoint

import (
	"context"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto"
)

// Receiver has an [Endpoint]'s receiving methods, for the messages of any peer. It is
// exported only for package worker: programs call the Worker's methods of the same names.
type Receiver struct{ receiver }

// receiver has the methods that receive tagged messages, from one peer or from any.
type receiver struct {
	scope   match.Scope
	matcher *matcher
	group   *actors.Group

	spareIterator *iterator // for the next RecvMessage that waits; the matcher's lock guards it
}

func newReceiver(m *matcher, from *match.Peer, group *actors.Group) receiver {
	return receiver{scope: match.Scope{Matcher: &m.Matcher, From: from}, matcher: m, group: group}
}

// Recv receives the oldest message whose tag matches into buf, which it borrows until it
// returns. A message longer than buf is consumed, and gives ErrTruncated with its true
// length. A message goes to the oldest receive that matches it.
//
// If Recv reports that ctx ended, it has consumed nothing: a message that had begun to
// arrive stays receivable, whole. It fails with ErrPeerClosed or ErrPeerLost only once
// nothing that arrived matches.
func (r *receiver) Recv(ctx context.Context, tags proto.Match, buf []byte) (Info, error) {
	if err := r.check(ctx, tags); err != nil {
		return Info{}, err
	}
	if hold := (memh.HostRef{}); r.matcher.memory.HoldHost(&hold, buf) {
		info, _ := r.scope.TakeNow(tags, buf, match.ToCaller, true)
		if hold.Release(); info.From != nil {
			return Info{info.Tag, info.Len, endpointOf(info.From)}, nil
		}
	}
	return r.await(ctx, tags, match.IntoBuffer, buf, nil)
}

// RecvAsync starts a Recv, and borrows buf until the future resolves.
func (r *receiver) RecvAsync(ctx context.Context, tags proto.Match, buf []byte) actors.Future[Info] {
	if err := r.check(ctx, tags); err != nil {
		return failed[Info](err)
	}
	if m, hold := r.matcher, (memh.HostRef{}); !m.PostsAhead.Load() && m.memory.HoldHost(&hold, buf) {
		info, _ := r.scope.TakeNow(tags, buf, match.ToCaller, false)
		if hold.Release(); info.From != nil {
			return actors.Succeeded(Info{info.Tag, info.Len, endpointOf(info.From)})
		}
	}
	return r.async(ctx, tags, buf, nil)
}

// RecvScatter is Recv into several buffers of host memory, which it fills one after
// another. It is the counterpart of SendGather, though the message may have come from any
// send. A large one goes straight to the buffers, with no copy of the whole.
func (r *receiver) RecvScatter(ctx context.Context, tags proto.Match, bufs ...[]byte) (Info, error) {
	return r.RecvScatterAsync(ctx, tags, bufs...).Wait()
}

// RecvScatterAsync starts a RecvScatter. It borrows the buffers, but not the list of them,
// until the future resolves.
func (r *receiver) RecvScatterAsync(ctx context.Context, tags proto.Match, bufs ...[]byte) actors.Future[Info] {
	if len(bufs) == 1 {
		return r.RecvAsync(ctx, tags, bufs[0])
	}
	if err := r.check(ctx, tags); err != nil {
		return failed[Info](err)
	}
	target, err := scatterTarget(r.matcher.memory, bufs)
	if err != nil {
		return failed[Info](r.scope.From.Wrap(err))
	}
	return r.async(ctx, tags, nil, &target)
}

// scatterTarget holds the buffers of a scattered receive, which must be host memory.
func scatterTarget(memory *memh.Table, bufs [][]byte) (target lane.Source, err error) {
	var holds memh.BufferRefSet
	defer holds.Release()
	if _, err = holdPieces(&holds, memory, bufs, "scattered receive"); err == nil {
		target.Gather(memory, bufs)
	}
	return target, err
}

// RecvRegion is Recv into n bytes of region from offset. It is the way to
// receive into memory that the CPU cannot address.
func (r *receiver) RecvRegion(ctx context.Context, tags proto.Match, region *memh.Region, offset, n int) (Info, error) {
	return r.RecvRegionAsync(ctx, tags, region, offset, n).Wait()
}

// RecvRegionAsync starts a RecvRegion, and borrows that part of region until the
// future resolves.
func (r *receiver) RecvRegionAsync(ctx context.Context, tags proto.Match, region *memh.Region, offset, n int) actors.Future[Info] {
	hold, err := r.matcher.memory.HoldRegion(region, offset, n)
	if err != nil {
		return failed[Info](r.scope.From.Wrap(err))
	}
	if err := r.check(ctx, tags); err != nil {
		hold.Release()
		return failed[Info](err)
	}
	return r.async(ctx, tags, nil, &lane.Source{BufferRef: hold})
}

// Probe waits for a matching message and describes it, but leaves it for any
// receive to take. To be sure of getting that message, use Claim.
func (r *receiver) Probe(ctx context.Context, tags proto.Match) (Info, error) {
	if err := r.check(ctx, tags); err != nil {
		return Info{}, err
	}
	return r.await(ctx, tags, match.Probing, nil, nil)
}

// TryProbe is Probe without the wait. It reports whether there was a message.
func (r *receiver) TryProbe(tags proto.Match) (info Info, found bool, err error) {
	if err := tags.Check(); err != nil {
		return Info{}, false, err
	}
	oldest, err := r.scope.TryProbe(r.group, tags)
	return publicInfo(oldest), oldest.From != nil, err
}

// Discard drops matching messages, those that have arrived and those to come,
// until ctx ends or the receiver closes. It returns at once. It has the place of
// a receive posted now, so older receives still come first.
func (r *receiver) Discard(ctx context.Context, tags proto.Match) error {
	if err := r.check(ctx, tags); err != nil {
		return err
	}
	m := r.matcher
	m.Lock()
	defer m.Unlock()
	if err := m.ClosedFor(r.scope.From); err != nil {
		return err
	}
	op := m.NewRecv(r.scope.From, tags, match.Standing)
	r.bind(op, actors.NewFuture[Info]()).Watch(ctx, &m.Watcher)
	m.Discard(ctx, op)
	return nil
}

// DiscardOne drops the oldest matching message or, if there is none, the next to
// come, such as the reply to a request that was given up. It returns at once. It has
// the place of a receive posted now, and keeps it until the receiver or its peer ends.
func (r *receiver) DiscardOne(tags proto.Match) error {
	if err := tags.Check(); err != nil {
		return err
	}
	m := r.matcher
	m.Lock()
	defer m.Unlock()
	if err := m.ClosedFor(r.scope.From); err != nil {
		return err
	}
	op := m.NewRecv(r.scope.From, tags, match.Discarding)
	r.bind(op, actors.NewFuture[Info]())
	m.Post(op)
	return nil
}
