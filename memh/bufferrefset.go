package memh

import "github.com/tagwire/tagwire/hwio"

// BufferRefSet holds any number of slices for one operation, with one hold for each
// region among them. The zero value is empty. Once it is filled, View is safe
// from any goroutine.
type BufferRefSet struct {
	first BufferRef
	table *Table
	more  map[*scope]*refCount // held, beside first

	closed bool // a slice beside first is of a closed region
}

// NewBufferRefSet returns a set that has taken over h.
func NewBufferRefSet(h BufferRef) BufferRefSet { return BufferRefSet{first: h} }

// Add holds buf, as Table.Hold would. All of a set's slices are of one table.
func (s *BufferRefSet) Add(t *Table, buf []byte) {
	switch {
	case s.first.block == nil:
		s.first = t.Hold(buf)
	case !s.first.block.contains(buf):
		s.table = t
		if t.find(buf, s.hold) == nil && Closed(buf) {
			s.closed = true
		}
	}
}

func (s *BufferRefSet) hold(region *scope) bool {
	if s.has(region) {
		return true
	}
	holds := region.holdSlice(s.table)
	if holds == nil {
		return false
	}
	if s.more == nil {
		s.more = make(map[*scope]*refCount)
	}
	s.more[region] = holds
	return true
}

func (s *BufferRefSet) has(region *scope) bool {
	_, held := s.more[region]
	return held
}

// View describes buf, which is within slices that the set holds. The result has
// no Segment, needs no Release, and is valid until the set's.
func (s *BufferRefSet) View(buf []byte) (h BufferRef) {
	if b := s.first.block; b != nil && b.contains(buf) {
		h.block = b
	} else if s.more != nil {
		if region := s.table.find(buf, s.has); region != nil {
			h.block = region.block
		}
	}
	h.Bytes, h.Kind, h.Flags = buf, hwio.Host, hwio.Registrable
	if h.block != nil {
		h.Kind, h.Flags = h.block.memory.Kind, h.block.flags()
	}
	return h
}

// Release ends every hold, and empties the set.
func (s *BufferRefSet) Release() {
	s.first.Release()
	for _, holds := range s.more {
		holds.leave()
	}
	*s = BufferRefSet{}
}

func (b *block) contains(buf []byte) bool {
	outer, inner := spanOf(b.memory.Bytes), spanOf(buf)
	return outer.start <= inner.start && inner.end <= outer.end
}

// Alike reports whether two slices that the set holds are in one region, or both
// in none. Only then does a View of them together describe each.
func (s *BufferRefSet) Alike(a, b []byte) bool { return s.View(a).block == s.View(b).block }
