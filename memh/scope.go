package memh

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tagwire/tagwire/hwio"
)

// scope is a range of a block with a key and a lifetime of its own: what a
// Region and a Grant have in common. A scope ends before its parent does, so a
// hold on it keeps the whole block alive.
type scope struct {
	// Immutable once the table has it.
	table  *Table
	parent *scope // nil if this scope owns the block
	block  *block
	memory hwio.Memory
	key    Key

	holds   refCount // of its own table's operations
	foreign refCount // of other tables' and the program's, which the end of its worker does not end

	children map[*scope]struct{}  // guarded by table.mu
	hooks    map[*func()]struct{} // likewise; see Table.OnRevoke
	shutting sync.Once
	ending   sync.Once
	endErr   error
}

// holdsOf returns the count for that table's operations.
func (s *scope) holdsOf(t *Table) *refCount {
	if t != s.table {
		return &s.foreign
	}
	return &s.holds
}

// child returns a scope for a part of s, which is yet to enter the table.
func (s *scope) child(m hwio.Memory, access hwio.Access) *scope {
	return &scope{table: s.table, parent: s, block: s.block, memory: m, key: newKey(m, access, false)}
}

// part describes n bytes from offset.
func (s *scope) part(offset, n int) (hwio.Memory, error) {
	m := s.memory
	if err := checkRange(offset, n, len(m.Bytes)); err != nil {
		return hwio.Memory{}, err
	}
	m.Bytes, m.Flags = m.Bytes[offset:offset+n:offset+n], s.block.flags()
	if m.Segment != nil {
		m.Offset += offset
	}
	return m, nil
}

func checkRange(offset, n, length int) error {
	if offset < 0 || n < 0 || offset > length-n {
		return fmt.Errorf("%d bytes at offset %d are out of bounds: the length is %d", n, offset, length)
	}
	return nil
}

// shut refuses new holds and the key, of s and its children, and waits for their own table's holds.
func (s *scope) shut() {
	s.shutting.Do(func() {
		if s.parent == nil {
			s.block.condemn()
		}
		s.table.mu.Lock()
		s.foreign.shut()
		s.holds.shut()
		s.table.mu.Unlock()

		for _, child := range s.listChildren() {
			child.shut()
		}
		<-s.holds.drained
		s.runHooks()
	})
}

// drain is shut, and then waits for the other tables' holds too, unless quit is closed first.
func (s *scope) drain(quit <-chan struct{}) (drained bool) {
	s.shut()
	for _, child := range s.listChildren() {
		if !child.drain(quit) {
			return false
		}
	}
	select {
	case <-s.foreign.drained:
	case <-quit:
	}
	return s.foreign.retired()
}

// end drains s, ends its children and frees the block. Every caller waits for all three.
func (s *scope) end() error {
	s.ending.Do(func() {
		s.drain(nil)
		for _, child := range s.listChildren() {
			_ = child.end() // only the block's owner can fail
		}
		s.table.unlist(s)
		if s.parent == nil {
			s.endErr = s.block.free()
		}
		s.table.forget(s)
	})
	return s.endErr
}

func (s *scope) listChildren() []*scope {
	s.table.mu.RLock()
	defer s.table.mu.RUnlock()
	return slices.Collect(maps.Keys(s.children))
}

// reachable reports whether a peer may start an access. It is false from the
// moment that s or anything around it starts to end.
func (s *scope) reachable() bool {
	return s == nil || s.holds.open() && s.parent.reachable()
}
