package rma

import (
	"cmp"
	"slices"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/internal/scratch"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto/wire"
)

// A copy to or from a device's memory may be slow, so those for requests and their answers
// go to the copy lane, each with a buffer of its own.

func inDeviceMemory(h *memh.BufferRef) bool { return h.Kind != hwio.Host && len(h.Bytes) > 0 }

// deviceCopy is a copy in the copy lane's hands.
type deviceCopy struct {
	request lane.CopyRequest
	buffer  *scratch.Buffer
}

// copyIn starts to copy data, which it does not keep, to a device.
func (e *Engine) copyIn(c *deviceCopy, owner lane.CopyOwner, to memh.BufferRef, data []byte) {
	c.buffer = scratch.Clone(data)
	c.request = lane.CopyRequest{Memory: lane.Source{BufferRef: to}, Buffer: c.buffer.Bytes, Owner: owner, ReplyTo: e.Ref}
	e.Copier.CopyIn(&c.request)
}

// copyOut starts to copy all of from to c.buffer.
func (e *Engine) copyOut(c *deviceCopy, owner lane.CopyOwner, from memh.BufferRef) {
	c.buffer = scratch.Get(len(from.Bytes))
	c.request = lane.CopyRequest{Memory: lane.Source{BufferRef: from}, Buffer: c.buffer.Bytes, Owner: owner, ReplyTo: e.Ref}
	e.Copier.CopyOut(&c.request)
}

// stagedPut is the next piece of a put from a device. Its track waits for it.
type stagedPut struct {
	deviceCopy
	piece run
	ready bool
}

// hostCopy returns the first n bytes of r in host memory, or nil if it must wait for them.
func (in *initiator) hostCopy(r *run, n int) *stagedPut {
	t := in.trackFor(r.op)
	s := t.staged
	if s == nil || s.piece.op != r.op || s.piece.first != r.first || s.piece.offset != r.offset {
		t.staged = &stagedPut{piece: *r}
		r.op.lent++
		in.engine.copyOut(&t.staged.deviceCopy, t.staged, r.op.holds.View(r.data[:n]))
		return nil
	}
	if !s.ready {
		return nil
	}
	t.staged = nil
	return s
}

// dropStaged forgets a piece of op that went by another route after it was staged.
func (t *track) dropStaged(op *operation) {
	if t.staged != nil && t.staged.piece.op == op {
		t.staged = nil
	}
}

// Copied implements lane.CopyOwner.
func (s *stagedPut) Copied(error) {
	in := &s.piece.op.engine.initiator
	s.ready = true
	in.giveBack(s.piece.op)
	in.resume()
}

// deviceGot is the answer to a get, on its way to a device. Until it is there, it counts
// against the limits on reads.
type deviceGot struct {
	deviceCopy
	piece run
}

func (in *initiator) copyGot(piece *run, data []byte) {
	g, reads := &deviceGot{piece: *piece}, &in.requests.reads
	piece.op.lent++
	reads.copies, reads.bytes = reads.copies+1, reads.bytes+len(data)
	in.engine.copyIn(&g.deviceCopy, g, piece.op.holds.View(piece.data), data)
}

// Copied implements lane.CopyOwner.
func (g *deviceGot) Copied(err error) {
	in := &g.piece.op.engine.initiator
	reads := &in.requests.reads
	reads.copies, reads.bytes = reads.copies-1, reads.bytes-len(g.piece.data)
	g.buffer.Free()
	g.piece.failWith(err)
	in.giveBack(g.piece.op)
	in.resume()
}

// deviceWrite is a peer's put, on its way to a device. Neither it nor a later write is
// answered until it is there, and its initiator holds back messages until that answer.
type deviceWrite struct {
	deviceCopy
	target *target
	hold   memh.BufferRef
	number uint64
	link   fifo.Link[*deviceWrite]
}

// writeToDevice takes over hold.
func (t *target) writeToDevice(hold memh.BufferRef, data []byte) error {
	if t.writingBytes+len(data) > wire.MaxRequestBytes {
		hold.Release()
		return wire.Violation("more than %d bytes of writes to remote memory are unanswered", wire.MaxRequestBytes)
	}
	w := &deviceWrite{target: t, hold: hold, number: t.written + 1}
	w.link.Item = w
	t.writing.Push(&w.link)
	t.writingBytes += len(data)
	t.engine.copyIn(&w.deviceCopy, w, hold, data)
	return t.wrote(wire.VerbPut, 0, wire.NoFault)
}

// Copied implements lane.CopyOwner.
func (w *deviceWrite) Copied(err error) {
	t := w.target
	t.writing.Remove(&w.link)
	t.writingBytes -= len(w.buffer.Bytes)
	w.hold.Release()
	w.buffer.Free()
	if fault := t.copyFault(err); fault != wire.NoFault {
		t.results = slices.Insert(t.results, t.resultsUpTo(w.number), wire.Result{Write: w.number, Fault: fault})
	}
	t.schedule()
}

// resultsUpTo counts the results, not yet posted, of the writes up to that number.
func (t *target) resultsUpTo(write uint64) int {
	n, _ := slices.BinarySearchFunc(t.results, write+1, func(r wire.Result, write uint64) int { return cmp.Compare(r.Write, write) })
	return n
}

// deviceRead is a peer's get, on its way from a device. Later reads wait for it.
type deviceRead struct {
	deviceCopy
	target *target
	hold   memh.BufferRef
}

// readFromDevice takes over hold.
func (t *target) readFromDevice(hold memh.BufferRef) {
	r := &deviceRead{target: t, hold: hold}
	t.reading = true
	t.engine.copyOut(&r.deviceCopy, r, hold)
}

// Copied implements lane.CopyOwner.
func (r *deviceRead) Copied(err error) {
	t := r.target
	r.hold.Release()
	if t.reading = false; t.engine.ended == nil {
		t.postGot(r.buffer.Bytes, t.copyFault(err))
		t.schedule()
	}
	r.buffer.Free()
}
