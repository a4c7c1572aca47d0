package endpoint

import (
	"context"
	"fmt"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/scratch"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto/wire"
)

// Send sends data with a tag, and returns once it has left the process. A small
// message needs no receive to be posted; a large one waits for its receive.
//
// Send borrows data until it returns. If it reports that ctx ended, the message
// is never received.
func (e *Endpoint) Send(ctx context.Context, tag uint64, data []byte) error {
	if err := ctx.Err(); err != nil {
		return e.wrapSend(tag, len(data), err)
	}
	return e.send(ctx, wire.Tags, wire.KindEager, uint16(wire.Tags), tag, data)
}

// send sends data with no meta, and waits. If it goes whole, that is in a frame
// with those fields.
func (e *Endpoint) send(ctx context.Context, space wire.Space, kind uint8, code uint16, a uint64, data []byte) error {
	entered := e.cq.Enter()
	if entered && e.trySend(&e.queues[space], kind, code, a, data, false) {
		if e.cq.Leave(); space == wire.Tags {
			e.noteSent()
		}
		return nil
	}
	op := e.sliceOp(a, data)
	if op.space = space; kind != wire.KindEager {
		op.frame = hwio.Header{Kind: kind, Code: code, A: a}
	}
	err := e.submitAndWait(ctx, op, entered)
	if err == nil && space == wire.Tags {
		e.noteSentLate()
	}
	return err
}

// SendAsync starts a Send, and borrows data until the future resolves. Messages
// match in the order that they were started. It blocks, under ctx, only when
// 65,536 sends are pending on the endpoint.
//
// On a socket, sends that follow each other within microseconds are batched. A
// batch leaves when it is full, when anything waits on the worker, or after a
// millisecond or so.
func (e *Endpoint) SendAsync(ctx context.Context, tag uint64, data []byte) actors.Future[Info] {
	if e.pending.Load() >= maxPending || ctx.Err() != nil {
		return e.async(ctx, e.sliceOp(tag, data))
	}
	entered := e.cq.Enter()
	if entered && e.trySend(&e.queues[wire.Tags], wire.KindEager, uint16(wire.Tags), tag, data, true) {
		e.cq.Leave()
		e.noteSent()
		return actors.Succeeded(Info{tag, len(data), e})
	}
	return e.submitAsync(ctx, e.sliceOp(tag, data), entered)
}

// SendSync is Send, but returns only once a receive has matched the message.
func (e *Endpoint) SendSync(ctx context.Context, tag uint64, data []byte) error {
	return e.await(ctx, e.syncOp(tag, data))
}

// SendSyncAsync starts a SendSync, and borrows data until the future resolves.
func (e *Endpoint) SendSyncAsync(ctx context.Context, tag uint64, data []byte) actors.Future[Info] {
	return e.async(ctx, e.syncOp(tag, data))
}

// SendGather sends the pieces, one after another, as one payload. It borrows
// them until it returns.
func (e *Endpoint) SendGather(ctx context.Context, tag uint64, pieces ...[]byte) error {
	return e.await(ctx, e.gatherOp(tag, pieces))
}

// SendGatherAsync starts a SendGather. It borrows the pieces' bytes, but not the
// list of them, until the future resolves.
func (e *Endpoint) SendGatherAsync(ctx context.Context, tag uint64, pieces ...[]byte) actors.Future[Info] {
	return e.async(ctx, e.gatherOp(tag, pieces))
}

// SendFrames is SendGather for up to 4,096 frames whose boundaries the receiver
// gets back, from [Message.Frames] or [Claim.FrameLens].
func (e *Endpoint) SendFrames(ctx context.Context, tag uint64, frames ...[]byte) error {
	return e.await(ctx, e.framesOp(tag, frames))
}

// SendFramesAsync starts a SendFrames, and borrows as SendGatherAsync does.
func (e *Endpoint) SendFramesAsync(ctx context.Context, tag uint64, frames ...[]byte) actors.Future[Info] {
	return e.async(ctx, e.framesOp(tag, frames))
}

// SendRegion is Send for n bytes of r from offset. It is the way to send memory
// that the CPU cannot address.
func (e *Endpoint) SendRegion(ctx context.Context, tag uint64, r *memh.Region, offset, n int) error {
	return e.await(ctx, e.regionOp(tag, r, offset, n))
}

// SendRegionAsync starts a SendRegion, and borrows that part of r until the
// future resolves.
func (e *Endpoint) SendRegionAsync(ctx context.Context, tag uint64, r *memh.Region, offset, n int) actors.Future[Info] {
	return e.async(ctx, e.regionOp(tag, r, offset, n))
}

// The functions below make an operation. One that is invalid has its cause set, and
// fails when it starts.

func (e *Endpoint) sliceOp(tag uint64, data []byte) *sendOp {
	op := e.newOp(tag)
	e.memory.HoldInto(&op.source.BufferRef, data)
	return op
}

func (e *Endpoint) syncOp(tag uint64, data []byte) *sendOp {
	op := e.sliceOp(tag, data)
	op.sync = true
	return op
}

// packBelow is the mean size, in bytes, under which the pieces of a gathered send are
// copied together at once. Keeping a list of them would cost about as much.
const packBelow = 128

func (e *Endpoint) gatherOp(tag uint64, pieces [][]byte) *sendOp {
	if len(pieces) == 1 {
		return e.sliceOp(tag, pieces[0])
	}
	op := e.newOp(tag)
	var holds memh.BufferRefSet
	defer holds.Release()
	size, err := holdPieces(&holds, e.memory, pieces, "gathered send")
	if err != nil {
		op.cause = e.wrap(err)
		return op
	}
	if size > packBelow*len(pieces) {
		op.source.Gather(e.memory, pieces)
		return op
	}
	op.packed = scratch.Join(pieces, size)
	e.memory.HoldInto(&op.source.BufferRef, op.packed.Bytes)
	return op
}

// holdPieces returns the size of the pieces of an operation, which must be host memory. It adds
// to holds those that are not plain.
func holdPieces(holds *memh.BufferRefSet, memory *memh.Table, pieces [][]byte, operation string) (size int, err error) {
	for _, piece := range pieces {
		size += len(piece)
	}
	if memory.AllPlain() {
		return size, nil
	}
	for i, piece := range pieces {
		if memory.IsPlain(piece) {
			continue
		}
		if holds.Add(memory, piece); holds.Closed() {
			return 0, memh.ErrRegionClosed
		}
		if kind := holds.View(piece).Kind; kind != hwio.Host {
			return 0, fmt.Errorf("%w: piece %d of a %s is %s memory", hwio.ErrUnsupported, i, operation, kind)
		}
	}
	return size, nil
}

func (e *Endpoint) framesOp(tag uint64, frames [][]byte) *sendOp {
	var meta []byte
	if len(frames) <= wire.MaxFrames {
		meta = wire.AppendLengths(nil, frames)
	}
	if len(frames) > wire.MaxFrames || len(meta) > wire.MaxMeta {
		op := e.newOp(tag)
		op.cause = e.wrap(fmt.Errorf("%w: %d frames in one message; the limit is %d", hwio.ErrTooLarge, len(frames), wire.MaxFrames))
		return op
	}
	op := e.gatherOp(tag, frames)
	op.framed, op.meta = true, meta
	return op
}

func (e *Endpoint) regionOp(tag uint64, r *memh.Region, offset, n int) *sendOp {
	op := e.newOp(tag)
	var err error
	if op.source.BufferRef, err = e.memory.HoldRegion(r, offset, n); err != nil {
		op.cause = e.wrap(err)
	}
	return op
}
