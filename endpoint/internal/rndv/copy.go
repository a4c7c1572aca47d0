package rndv

import (
	"github.com/tagwire/tagwire/internal/scratch"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto/wire"
)

const (
	// maxEndpointBounces bounds the staging buffers that have one peer's data, or wait for it.
	maxEndpointBounces = wire.MaxParts
	// MaxWorkerBounces bounds them over all peers. It leaves half the pool to
	// senders, or two workers could each fill theirs waiting for the other.
	MaxWorkerBounces = 32
	// spareBytes is the buffer that a receive into a device may have past those bounds.
	spareBytes = 128 << 10
)

// bounceBuffer is host memory in which a part lands, to be copied to its target. It is
// either from the staging pool, or a spare one.
type bounceBuffer struct {
	memory lane.Source
	pooled *memh.BounceBuffer
	spare  *scratch.Buffer
}

// takeBounce returns a buffer of the staging pool's, or nil.
func (e *Engine) takeBounce() *bounceBuffer {
	if e.bounces == maxEndpointBounces || !e.BounceQuota.TryAcquire(1) {
		return nil
	}
	pooled := e.Lanes.Memory.TakeBounceBuffer(nil)
	if pooled == nil {
		e.BounceQuota.Release(1)
		return nil
	}
	e.bounces++
	return &bounceBuffer{memory: lane.Source{BufferRef: pooled.BufferRef}, pooled: pooled}
}

func (e *Engine) spareBuffer(n int) *bounceBuffer {
	b := &bounceBuffer{spare: scratch.Get(n)}
	e.Lanes.Memory.HoldInto(&b.memory.BufferRef, b.spare.Bytes)
	return b
}

func (e *Engine) free(b *bounceBuffer) {
	switch {
	case b == nil:
	case b.pooled != nil:
		b.pooled.Free()
		e.bounces--
		e.BounceQuota.Release(1)
	default:
		b.memory.Release()
		b.spare.Free()
	}
}

// pendingCopy is a copy to or from a target, in the copy lane's hands.
type pendingCopy struct {
	request lane.CopyRequest
	recv    *Recv
	bounce  *bounceBuffer // or nil
}

func (r *Recv) newCopy(memory *lane.Source, offset int, buffer []byte, b *bounceBuffer) *lane.CopyRequest {
	r.copies++
	c := &pendingCopy{recv: r, bounce: b}
	c.request = lane.CopyRequest{Memory: *memory, Offset: offset, Buffer: buffer, Owner: c, ReplyTo: r.engine.Ref}
	return &c.request
}

// copyPart starts the Copy stage of a sealed part, for whatever is not in the target yet.
func (r *Recv) copyPart(p *part, spilled []lane.SpilledFrame) {
	e := r.engine
	if b := p.bounce; b != nil {
		e.trace("Copy", r.ID, p.len)
		e.Copier.CopyIn(r.newCopy(r.target, p.offset, b.memory.Bytes[:p.len], b))
	} else if p.keyed && r.target.NeedsFlush() {
		e.Copier.FlushWrites(r.newCopy(r.target, p.offset, nil, nil))
	}
	for _, f := range spilled {
		e.Copier.CopyIn(r.newCopy(r.target, f.Offset, f.Data, nil))
	}
}

// Copied implements lane.CopyOwner.
func (c *pendingCopy) Copied(err error) {
	r := c.recv
	r.engine.free(c.bounce)
	if err != nil && !r.ending {
		r.fail(err)
	}
	if r.copies--; r.ending {
		if r.copies == 0 {
			r.finish()
		}
		return
	}
	if r.releaseIfDue(); r.target != nil && r.engine.ended == nil {
		r.advance()
	}
}
