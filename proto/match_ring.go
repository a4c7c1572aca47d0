package proto

import "iter"

// thread names one of the rings that a node can be in at the same time.
type thread uint8

const (
	byAge       thread = iota // the whole queue
	byOrigin                  // one peer's part of it
	byAgeKey                  // those with one key, in the index of byAge
	byOriginKey               // those with one key, in the index of byOrigin
	threads
)

// keyed is the thread that indexes t.
func (t thread) keyed() thread { return t + byAgeKey }

// node is the intrusive part of a queued T.
type node[T any] struct {
	item  *T
	place uint64 // rises with time, and orders every ring
	links [threads]struct{ prev, next *node[T] }
}

func (n *node[T]) in(t thread) bool { return n.links[t].next != nil }

// ring is a circular list, oldest first.
type ring[T any] struct{ head *node[T] }

// oldest returns nil if r is empty.
func (r *ring[T]) oldest() *T {
	if r.head == nil {
		return nil
	}
	return r.head.item
}

// after returns the node that follows n, or nil at the end.
func (r *ring[T]) after(n *node[T], t thread) *node[T] {
	if next := n.links[t].next; next != r.head {
		return next
	}
	return nil
}

// insert links n at its place.
func (r *ring[T]) insert(n *node[T], t thread) {
	if r.head == nil {
		n.links[t].prev, n.links[t].next, r.head = n, n, n
		return
	}
	// A node that returns is nearly always close to one end, so search from both.
	front, back := r.head, r.head.links[t].prev
	for back.place > n.place {
		if front.place > n.place {
			back = front.links[t].prev
			break
		}
		front, back = front.links[t].next, back.links[t].prev
	}
	next := back.links[t].next
	n.links[t].prev, n.links[t].next = back, next
	back.links[t].next, next.links[t].prev = n, n
	if n.place < r.head.place {
		r.head = n
	}
}

func (r *ring[T]) remove(n *node[T], t thread) {
	link := &n.links[t]
	if link.next == n {
		r.head = nil
	} else {
		link.prev.links[t].next, link.next.links[t].prev = link.next, link.prev
		if r.head == n {
			r.head = link.next
		}
	}
	link.prev, link.next = nil, nil
}

// all yields the items that are no newer than the newest at its start. It does
// not touch a node after yielding it, so the caller may recycle that one.
func (r *ring[T]) all(t thread) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		if r.head == nil {
			return
		}
		last := r.head.links[t].prev.place
		for n := r.head; n != nil && n.place <= last; {
			done, next := n.place, r.after(n, t)
			if next == nil {
				yield(n.item)
				return
			}
			place := next.place
			if !yield(n.item) {
				return
			}
			if n = next; !n.in(t) || n.place != place {
				n = r.newerThan(done, t) // the caller removed that one too
			}
		}
	}
}

func (r *ring[T]) newerThan(place uint64, t thread) *node[T] {
	n := r.head
	for n != nil && n.place <= place {
		n = r.after(n, t)
	}
	return n
}
