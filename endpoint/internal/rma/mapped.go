package rma

import (
	"context"

	"github.com/tagwire/tagwire/endpoint/internal/copypool"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/internal/pastcache"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto/wire"
)

const (
	// maxInline is the most that a caller copies through a mapping by itself, even
	// for an async operation. Sharing it out would take longer.
	maxInline = 128 << 10
	// maxUnderTurn is the most that is copied under the turn, for the same reason.
	maxUnderTurn = 16 << 10
	// A task ends at whichever of these it reaches first.
	taskBytes  = 256 << 10
	taskPieces = 256
	// maxTasks bounds an endpoint's tasks in the copy pool's hands, and so how long a
	// cancellation takes.
	maxTasks = 16
)

// enter returns the mapped lease for s, to be left, if its caller may use it now.
func (in *initiator) enter(ctx context.Context, verb wire.Verb, s *memh.Span, n int) *lease {
	l := in.leases.mapped(&s.Key)
	if l == nil || !permits(verb, s, n) || in.refusal.Load() != nil || ctx.Err() != nil {
		return nil
	}
	if fenced := in.epoch.Load() != in.cleared.Load() && in.unfinished.Load() > 0; fenced || !l.acquire() {
		return nil
	}
	return l
}

// leave undoes enter, and returns the result of the access.
func (in *initiator) leave(l *lease, err error) error {
	if err == nil {
		err = l.confirm()
	}
	l.release()
	if ended := in.ended.Load(); ended != nil {
		return *ended // a segment stays live when its process is killed
	}
	if err != nil {
		return in.engine.Host.Wrap(err)
	}
	return nil
}

// TryTransfer is the fast path: a small put or get, done by its caller on any goroutine.
func (e *Engine) TryTransfer(ctx context.Context, verb wire.Verb, s *memh.Span) (done bool, err error) {
	in := &e.initiator
	if len(s.Data) > maxInline {
		return false, nil
	}
	l := in.enter(ctx, verb, s, len(s.Data))
	if l == nil {
		return false, nil
	}
	local := in.engine.Memory.Hold(s.Data)
	err = l.copy(verb, s.Offset, &local, len(s.Data))
	local.Release()
	return true, in.leave(l, err)
}

// TryAtomic is TryTransfer for an atomic operation.
func (e *Engine) TryAtomic(ctx context.Context, key memh.Key, r *wire.RemoteRequest) (old uint64, done bool, err error) {
	in := &e.initiator
	l := in.enter(ctx, r.Verb, &memh.Span{Key: key, Offset: r.Offset}, r.Len)
	if l == nil {
		return 0, false, nil
	}
	old, fault := applyAtomic(l.mapping.Bytes[r.Offset:], r)
	if err := in.leave(l, faultErrors[fault]); err != nil {
		return 0, true, err
	}
	return old, true, nil
}

// confirm follows accesses through the mapping, and fails if they do not count.
func (l *lease) confirm() error {
	if live, err := l.mapping.Live(); live || err != nil {
		return err
	}
	return faultErrors[wire.FaultDenied]
}

// copy moves all of local to or from offset in the mapping, for an operation of total bytes.
func (l *lease) copy(verb wire.Verb, offset int, local *memh.BufferRef, total int) error {
	switch remote := l.mapping.Bytes[offset:][:len(local.Bytes)]; {
	case inDeviceMemory(local) && verb == wire.VerbPut:
		return local.CopyOut(remote, 0)
	case inDeviceMemory(local):
		return local.CopyIn(0, remote)
	case verb == wire.VerbPut:
		pastcache.CopyPiece(remote, local.Bytes, total)
	default:
		pastcache.CopyPiece(local.Bytes, remote, total)
	}
	return nil
}

// copies is the initiator's side of the copies that callers do not do at once.
type copies struct {
	open  *copyTask // being filled, or nil
	out   int       // tasks in the copy pool's hands
	spare []*copyTask
}

// copyTask is pieces to copy through mappings. It goes to the copy pool, and comes
// back as a message.
type copyTask struct {
	in     *initiator
	link   fifo.Link[copypool.Task]
	pieces []mappedPiece
	bytes  int
	device bool // some of it is in a device's memory, so even a little may be slow
}

type mappedPiece struct {
	run
	lease *lease
	err   error
}

// copyMapped adds the next piece of r to a task, unless it must wait.
func (in *initiator) copyMapped(r *run, l *lease) bool {
	c, op := &in.copies, r.op
	if op.verb.Atomic() {
		request := op.atomicRequest()
		old, fault := applyAtomic(l.mapping.Bytes[r.offset:], &request)
		op.old = old
		r.failWith(l.confirm())
		r.fault(fault)
		return true
	}
	if c.open == nil {
		if c.out == maxTasks {
			return false
		}
		c.open = in.newTask()
	}
	t := c.open
	piece := r.cut(taskBytes - t.bytes)
	t.pieces, t.bytes = append(t.pieces, mappedPiece{run: piece, lease: l}), t.bytes+len(piece.data)
	local := op.holds.View(piece.data)
	t.device = t.device || inDeviceMemory(&local)
	op.lent++
	l.copies++
	if t.bytes == taskBytes || len(t.pieces) == taskPieces {
		in.submitCopies()
	}
	return true
}

func (in *initiator) newTask() (t *copyTask) {
	c := &in.copies
	if last := len(c.spare) - 1; last >= 0 {
		t, c.spare = c.spare[last], c.spare[:last]
		return t
	}
	t = &copyTask{in: in}
	t.link.Item = t
	return t
}

// submitCopies starts the task that is being filled, if there is one.
func (in *initiator) submitCopies() {
	c := &in.copies
	t := c.open
	if t == nil {
		return
	}
	c.open = nil
	if c.out++; t.bytes <= maxUnderTurn && !t.device {
		t.Run()
	} else {
		in.engine.CopyPool.Add(&t.link)
	}
}

// Run implements copypool.Task.
func (t *copyTask) Run() {
	for i := range t.pieces {
		p := &t.pieces[i]
		local := p.op.holds.View(p.data)
		p.err = p.lease.copy(p.op.verb, p.offset, &local, p.op.bytes)
	}
	t.in.engine.Ref.Tell(t)
}

// finish takes the task back.
func (t *copyTask) finish() {
	in := t.in
	var checked *lease
	var void error // of checked
	for i := range t.pieces {
		p := &t.pieces[i]
		if p.lease != checked {
			checked, void = p.lease, p.lease.confirm()
		}
		p.failWith(void)
		p.failWith(p.err)
		p.lease.copied()
		in.giveBack(p.op)
	}
	clear(t.pieces)
	t.pieces, t.bytes, t.device = t.pieces[:0], 0, false
	in.copies.spare = append(in.copies.spare, t)
	in.copies.out--
	in.schedule()
}

// giveBack ends a piece that was lent. After the endpoint's end it does not count.
func (in *initiator) giveBack(op *operation) {
	op.lent--
	if ended := in.engine.ended; ended != nil {
		op.cutShort = true
		in.stop(op, ended)
	} else {
		in.settle(op)
	}
}
