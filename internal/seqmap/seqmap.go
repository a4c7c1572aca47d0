// Package seqmap is a map for serial numbers, such as those of calls. Under their churn, a
// built-in map takes a tenth of a small call's time.
package seqmap

import (
	"maps"
	"slices"
)

const minSlots = 4

// Map holds values by a key that is not 0. The zero value is ready, for one goroutine at a time.
type Map[V any] struct {
	slots   []slot[V]    // by key, modulo their number, which is a power of two
	evicted map[uint64]V // outlasted a lap of the slots
	len     int
}

type slot[V any] struct {
	key   uint64 // 0 if it is empty
	value V
}

func (m *Map[V]) slot(key uint64) *slot[V] { return &m.slots[key&uint64(len(m.slots)-1)] }

// Len returns the number of keys.
func (m *Map[V]) Len() int { return m.len }

// Get returns the value of key, which may be 0, or the zero value.
func (m *Map[V]) Get(key uint64) (value V) {
	if m.len == 0 || key == 0 {
		return value
	}
	if s := m.slot(key); s.key == key {
		return s.value
	}
	return m.evicted[key]
}

// Add adds a key that the map does not have.
func (m *Map[V]) Add(key uint64, value V) {
	if m.len++; 2*m.len > len(m.slots) {
		old := m.slots
		m.slots = make([]slot[V], max(2*len(old), minSlots))
		for _, s := range old {
			if s.key != 0 {
				*m.slot(s.key) = s
			}
		}
	}
	s := m.slot(key)
	if s.key != 0 {
		if m.evicted == nil {
			m.evicted = make(map[uint64]V)
		}
		m.evicted[s.key] = s.value
	}
	s.key, s.value = key, value
}

// Remove removes a key that the map has.
func (m *Map[V]) Remove(key uint64) {
	m.len--
	if s := m.slot(key); s.key == key {
		*s = slot[V]{}
	} else {
		delete(m.evicted, key)
	}
}

// Keys returns the keys, in order.
func (m *Map[V]) Keys() []uint64 {
	keys := slices.Collect(maps.Keys(m.evicted))
	for _, s := range m.slots {
		if s.key != 0 {
			keys = append(keys, s.key)
		}
	}
	slices.Sort(keys)
	return keys
}
