package memh

import (
	"errors"
	"fmt"

	"github.com/tagwire/tagwire/hwio"
)

// BufferRef keeps memory alive for one operation. Of a BufferRef and its copies, exactly
// one must be released. The zero value is an empty host buffer, whose Kind is
// empty.
type BufferRef struct {
	hwio.Memory

	block    *block    // nil for a plain slice
	refCount *refCount // nil if there is nothing to release
}

// Hold holds any slice. If it lies within a region, it has that region's kind,
// flags and segment, and delays its Close. One of a closed region gives a hold
// that is Closed. Any other is taken for registrable host memory. It never allocates.
func (t *Table) Hold(buf []byte) (h BufferRef) {
	t.HoldInto(&h, buf)
	return h
}

// HoldInto is Hold into h, which is zero. Copying a BufferRef that has just been
// written stalls the processor for longer than making it takes.
func (t *Table) HoldInto(h *BufferRef, buf []byte) {
	h.Bytes, h.Kind, h.Flags = buf, hwio.Host, hwio.Registrable
	if s, holds := t.findAndHold(buf, t); s != nil {
		h.Memory, h.block, h.refCount = s.describe(buf), s.block, holds
	} else if Closed(buf) {
		h.Kind, h.Flags, h.block = closedKind, 0, closedBlock
	}
}

// findAndHold returns the scope that buf lies in, if any, and the count that has user's hold on it.
func (t *Table) findAndHold(buf []byte, user *Table) (s *scope, holds *refCount) {
	s = t.find(buf, func(s *scope) bool {
		holds = s.holdSlice(user)
		return holds != nil
	})
	return s, holds
}

// holdSlice takes a hold on s for Hold, and returns its count, or nil. Once Close has begun it
// refuses, or operations that overlap could keep that waiting for ever. But memory that would then
// pass for a plain slice, and fault, is held for as long as it is still there.
func (s *scope) holdSlice(user *Table) *refCount {
	switch holds := s.holdsOf(user); {
	case holds.enter():
		return holds
	case s.block.foreignHost() || s.block.plot != nil:
	case s.holds.join():
		return &s.holds
	case s.foreign.join():
		return &s.foreign
	}
	return nil
}

// describe returns the description of buf, which lies within s.
func (s *scope) describe(buf []byte) hwio.Memory {
	m := s.memory
	if m.Segment != nil {
		m.Offset += int(spanOf(buf).start - spanOf(m.Bytes).start)
	}
	m.Bytes, m.Flags = buf, s.block.flags()
	return m
}

// HoldRegion holds n bytes of r from offset. The region may be another table's.
func (t *Table) HoldRegion(r *Region, offset, n int) (BufferRef, error) {
	if r == nil || r.scope == nil {
		return BufferRef{}, errors.New("no region: get one from Alloc or Register")
	}
	s := r.scope
	m, err := s.part(offset, n)
	if err != nil {
		return BufferRef{}, err
	}
	holds := s.holdsOf(t)
	if !s.reachable() || !holds.enter() {
		return BufferRef{}, ErrRegionClosed
	}
	return BufferRef{Memory: m, block: s.block, refCount: holds}, nil
}

var errUnknownKey = fmt.Errorf("%w: unknown key: it was revoked, or is from another worker or an earlier run", hwio.ErrAccess)

// Resolve holds what a peer asks for, or fails with hwio.ErrAccess. Revoke and
// Close wait for the hold, so it must be brief. It has a Segment only if the key
// covers all of that segment, which may then be shared with the access of need.
func (t *Table) Resolve(id KeyID, offset, n int, need hwio.Access) (BufferRef, error) {
	t.mu.RLock()
	s := t.byKey[id]
	t.mu.RUnlock()
	if s == nil || !s.reachable() {
		return BufferRef{}, errUnknownKey
	}
	if granted := s.key.access; granted < max(need, hwio.ReadOnly) {
		return BufferRef{}, fmt.Errorf("%w: the key is %s", hwio.ErrAccess, accessName(granted))
	}
	m, err := s.part(offset, n)
	if err != nil {
		return BufferRef{}, fmt.Errorf("%w: %w", hwio.ErrAccess, err)
	}
	if !s.key.mappable {
		m.Segment, m.Offset = nil, 0
	}
	if !s.holds.enter() {
		return BufferRef{}, errUnknownKey
	}
	return BufferRef{Memory: m, block: s.block, refCount: &s.holds}, nil
}

// Release ends the hold. Calling it again is harmless.
func (h *BufferRef) Release() {
	if g := h.refCount; g != nil {
		h.refCount = nil
		g.leave()
	}
}

// CopyOut fills dst, which is host memory, from offset in h.
func (h BufferRef) CopyOut(dst []byte, offset int) error {
	if err := checkRange(offset, len(dst), len(h.Bytes)); err != nil || len(dst) == 0 {
		return err
	}
	src := h.Bytes[offset : offset+len(dst)]
	if h.block == nil || h.block.plugin == nil {
		copy(dst, src)
	} else if err := contained(h.block.plugin.CopyToHost, dst, src); err != nil {
		return fmt.Errorf("copy from %s memory: %w", h.Kind, err)
	}
	return nil
}

// CopyIn copies src, which is host memory, to offset in h.
func (h BufferRef) CopyIn(offset int, src []byte) error {
	if err := checkRange(offset, len(src), len(h.Bytes)); err != nil || len(src) == 0 {
		return err
	}
	dst := h.Bytes[offset : offset+len(src)]
	if h.block == nil || h.block.plugin == nil {
		copy(dst, src)
	} else if err := contained(h.block.plugin.CopyFromHost, dst, src); err != nil {
		return fmt.Errorf("copy to %s memory: %w", h.Kind, err)
	}
	return nil
}

// contained makes a plug-in's panic the error of its copy, which may be running on
// any goroutine, under any lock.
func contained(transfer func(dst, src []byte) error, dst, src []byte) (err error) {
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("internal error: %v", reason)
		}
	}()
	return transfer(dst, src)
}
