package endpoint

import (
	"context"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto"
)

// An operation on remote memory goes (1) from its caller to the endpoint's
// initiator, which keeps order; (2) in pieces, each by one of three routes:
//
//	a mapping of the peer's segment: copied here       rma_mapped.go
//	an RDMA window: read or written by the device      rma_rdma.go
//	requests in frames, which the peer's target runs   rma_requests.go, rma_target.go
//
// and (3) resolves when every piece is back. The first two need a lease, which is
// asked for on a key's first use. A small operation on a key that is already
// mapped skips all of this, and is done by its caller.

// Put copies data into the peer's memory, at offset in what key reaches, and
// returns once it is visible there. The peer's program takes no part. No message
// that is sent on e after a put has started overtakes it, but other puts and gets
// may: see [Endpoint.Fence].
//
// Put borrows data until it returns. If it reports that ctx ended, any part of
// data may have been written, or may yet be until a later Flush returns. No other
// bytes are, and none that data holds afterwards.
func (e *Endpoint) Put(ctx context.Context, key memh.Key, offset int, data []byte) error {
	return e.transfer(ctx, proto.VerbPut, Span{key, offset, data})
}

// PutAsync starts a Put, and borrows data until the future resolves. It blocks,
// under ctx, only when 65,536 operations on remote memory are pending on e.
func (e *Endpoint) PutAsync(ctx context.Context, key memh.Key, offset int, data []byte) actors.Future[Info] {
	return e.transferAsync(ctx, proto.VerbPut, Span{key, offset, data})
}

// Get fills buf from the peer's memory, at offset in what key reaches. It borrows
// buf until it returns. If it fails, any part of buf may have been filled.
func (e *Endpoint) Get(ctx context.Context, key memh.Key, offset int, buf []byte) error {
	return e.transfer(ctx, proto.VerbGet, Span{key, offset, buf})
}

// GetAsync starts a Get, and borrows buf until the future resolves. It blocks as
// PutAsync does.
func (e *Endpoint) GetAsync(ctx context.Context, key memh.Key, offset int, buf []byte) actors.Future[Info] {
	return e.transferAsync(ctx, proto.VerbGet, Span{key, offset, buf})
}

// PutRegion is Put for the n bytes of r that start at from. It is the way to put
// memory that the CPU cannot address.
func (e *Endpoint) PutRegion(ctx context.Context, key memh.Key, offset int, r *memh.Region, from, n int) error {
	return e.regionTransfer(proto.VerbPut, key, offset, r, from, n).run(ctx)
}

// PutRegionAsync starts a PutRegion, and borrows that part of r until the future
// resolves.
func (e *Endpoint) PutRegionAsync(ctx context.Context, key memh.Key, offset int, r *memh.Region, from, n int) actors.Future[Info] {
	return e.regionTransfer(proto.VerbPut, key, offset, r, from, n).launch(ctx)
}

// GetRegion is Get into the n bytes of r that start at to.
func (e *Endpoint) GetRegion(ctx context.Context, key memh.Key, offset int, r *memh.Region, to, n int) error {
	return e.regionTransfer(proto.VerbGet, key, offset, r, to, n).run(ctx)
}

// GetRegionAsync starts a GetRegion, and borrows that part of r until the future
// resolves.
func (e *Endpoint) GetRegionAsync(ctx context.Context, key memh.Key, offset int, r *memh.Region, to, n int) actors.Future[Info] {
	return e.regionTransfer(proto.VerbGet, key, offset, r, to, n).launch(ctx)
}

// Flush waits until every put, get and atomic operation that was started on e
// before it is over at both ends, cancelled ones included. Their own futures say
// whether they succeeded.
func (e *Endpoint) Flush(ctx context.Context) error {
	_, err := e.FlushAsync(ctx).Wait()
	return err
}

// FlushAsync starts a Flush.
func (e *Endpoint) FlushAsync(ctx context.Context) actors.Future[Info] {
	if in := &e.initiator; in.unfinished.Load() == 0 && in.refusal.Load() == nil && ctx.Err() == nil {
		return actors.Succeeded(Info{From: e})
	}
	a := newAwaited(e, proto.VerbKey, transferInfo)
	a.flush = true
	return a.launch(ctx)
}

// Fence makes every put, get and atomic operation that is started on e after it
// wait until those started before it are over. It does not block.
func (e *Endpoint) Fence() { e.initiator.epoch.Add(1) }

func (e *Endpoint) transfer(ctx context.Context, verb proto.Verb, s Span) error {
	if done, err := e.initiator.tryTransfer(ctx, verb, &s); done {
		return err
	}
	return e.sliceTransfer(verb, s).run(ctx)
}

func (e *Endpoint) transferAsync(ctx context.Context, verb proto.Verb, s Span) actors.Future[Info] {
	switch done, err := e.initiator.tryTransfer(ctx, verb, &s); {
	case !done:
		return e.sliceTransfer(verb, s).launch(ctx)
	case err != nil:
		return failed(err)
	}
	return actors.Succeeded(Info{Len: len(s.Data), From: e})
}

func transferInfo(op *remoteOp) Info { return Info{Len: op.bytes, From: op.ep} }

func (e *Endpoint) sliceTransfer(verb proto.Verb, s Span) *awaited[Info] {
	a := newAwaited(e, verb, transferInfo)
	a.setSpan(s, e.memory.Hold(s.Data))
	return a
}

func (e *Endpoint) regionTransfer(verb proto.Verb, key memh.Key, offset int, r *memh.Region, at, n int) *awaited[Info] {
	a := newAwaited(e, verb, transferInfo)
	hold, err := e.memory.HoldRegion(r, at, n)
	if err != nil {
		a.cause = e.wrap(err)
	}
	a.setSpan(Span{key, offset, hold.Bytes}, hold)
	return a
}
