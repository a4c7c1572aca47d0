package endpoint

import (
	"context"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto"
)

// Claim is a message that has been taken from the queue, so that nothing else
// can match it, but whose payload has not been received. Its holder must end it
// with one of its receives, or Discard: a large send waits until then.
type Claim struct {
	Info

	state match.Claim
}

// Claim waits for a matching message, and reserves it for the caller, who can
// then choose a buffer for its length.
func (r *receiver) Claim(ctx context.Context, tags proto.Match) (_ *Claim, err error) {
	if err := r.check(ctx, tags); err != nil {
		return nil, err
	}
	c := new(Claim)
	if c.Info, err = r.await(ctx, tags, match.Claiming, nil, &c.state); err != nil {
		return nil, err
	}
	return c, nil
}

// TryClaim is Claim without the wait. With no message, it returns nil and no error.
func (r *receiver) TryClaim(tags proto.Match) (c *Claim, err error) {
	if err := tags.Check(); err != nil {
		return nil, err
	}
	err = r.scope.Try(r.group, tags, func(u *match.Unexpected) {
		c = &Claim{Info: publicInfo(u.Info())}
		c.state.Take(u)
	})
	return c, err
}

// FrameLens returns the length of each frame of a message from SendFrames. Any
// other message is one frame.
func (c *Claim) FrameLens() []int {
	if c.state.FrameLens == nil {
		return []int{c.Len}
	}
	return c.state.FrameLens
}

// endpoint is c.From, which the program could have changed.
func (c *Claim) endpoint() *Endpoint { return endpointOf(c.state.Info.From) }

// Recv receives the message into buf, as [Endpoint.Recv] does. It fails with
// ErrWithdrawn if the sender has cancelled since the claim was made. If it
// reports that ctx had ended, the claim still stands.
func (c *Claim) Recv(ctx context.Context, buf []byte) (Info, error) {
	return c.RecvAsync(ctx, buf).Wait()
}

// RecvAsync starts a Recv, and borrows buf until the future resolves.
func (c *Claim) RecvAsync(ctx context.Context, buf []byte) actors.Future[Info] {
	return c.receive(ctx, lane.Source{BufferRef: c.endpoint().memory.Hold(buf)})
}

// RecvScatter is Recv into several buffers, as [Endpoint.RecvScatter] is.
func (c *Claim) RecvScatter(ctx context.Context, bufs ...[]byte) (Info, error) {
	return c.RecvScatterAsync(ctx, bufs...).Wait()
}

// RecvScatterAsync starts a RecvScatter. It borrows the buffers, but not the list of them,
// until the future resolves.
func (c *Claim) RecvScatterAsync(ctx context.Context, bufs ...[]byte) actors.Future[Info] {
	if len(bufs) == 1 {
		return c.RecvAsync(ctx, bufs[0])
	}
	e := c.endpoint()
	target, err := scatterTarget(e.memory, bufs)
	if err != nil {
		return failed[Info](e.wrap(err))
	}
	return c.receive(ctx, target)
}

// RecvRegion is Recv into n bytes of region from offset.
func (c *Claim) RecvRegion(ctx context.Context, region *memh.Region, offset, n int) (Info, error) {
	return c.RecvRegionAsync(ctx, region, offset, n).Wait()
}

// RecvRegionAsync starts a RecvRegion, and borrows that part of region until the
// future resolves.
func (c *Claim) RecvRegionAsync(ctx context.Context, region *memh.Region, offset, n int) actors.Future[Info] {
	e := c.endpoint()
	hold, err := e.memory.HoldRegion(region, offset, n)
	if err != nil {
		return failed[Info](e.wrap(err))
	}
	return c.receive(ctx, lane.Source{BufferRef: hold})
}

func (c *Claim) receive(ctx context.Context, target lane.Source) actors.Future[Info] {
	r := &c.endpoint().receiver
	m := r.matcher
	m.Lock()
	defer m.Unlock()
	f, op := m.futures.New(), m.NewRecv(r.scope.From, proto.Any(), match.IntoClaimed)
	op.Target = target
	if promise := r.bind(op, f); !c.state.IsWhole() {
		promise.Watch(ctx, &m.Watcher)
	}
	c.state.Receive(ctx, op)
	return f
}

// Discard drops the message. Its send succeeds. After Recv, it does nothing.
func (c *Claim) Discard() { c.state.Discard() }
