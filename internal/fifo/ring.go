package fifo

// Ring is a queue of values, oldest first, that grows as needed. The zero Ring is
// empty.
type Ring[T any] struct {
	slots     []T // a power of two, or none
	head, len int
}

// Len returns the number of values in r.
func (r *Ring[T]) Len() int { return r.len }

// Front returns the oldest value, which must exist. It is valid until r changes.
func (r *Ring[T]) Front() *T { return &r.slots[r.head] }

// Push adds v at the back.
func (r *Ring[T]) Push(v T) {
	if r.len == len(r.slots) {
		slots := make([]T, max(4, 2*r.len))
		copy(slots[copy(slots, r.slots[r.head:]):], r.slots[:r.head])
		r.slots, r.head = slots, 0
	}
	r.slots[(r.head+r.len)&(len(r.slots)-1)] = v
	r.len++
}

// Pop removes the oldest value, which must exist, and returns it.
func (r *Ring[T]) Pop() (v T) {
	v, r.slots[r.head] = r.slots[r.head], v
	r.head = (r.head + 1) & (len(r.slots) - 1)
	r.len--
	return v
}

// Trim frees the storage of an empty ring.
func (r *Ring[T]) Trim() {
	if r.len == 0 {
		*r = Ring[T]{}
	}
}
