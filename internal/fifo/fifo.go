// Package fifo is an intrusive queue: adding and removing never allocate.
package fifo

// Link is embedded in an item that can be in one [Queue] at a time.
type Link[T any] struct {
	// Item is what the link belongs to. Its owner sets it.
	Item T

	queue      *Queue[T]
	prev, next *Link[T]
}

// Next returns the link behind l, or nil.
func (l *Link[T]) Next() *Link[T] { return l.next }

// Queue is a list of links, oldest first. The zero Queue is empty.
type Queue[T any] struct {
	head, tail *Link[T]
	len        int
}

// Len returns the number of links in q.
func (q *Queue[T]) Len() int { return q.len }

// Front returns the oldest link, or nil.
func (q *Queue[T]) Front() *Link[T] { return q.head }

// Back returns the newest link, or nil.
func (q *Queue[T]) Back() *Link[T] { return q.tail }

// Has reports whether l is in q.
func (q *Queue[T]) Has(l *Link[T]) bool { return l.queue == q }

// Push adds l, which is in no queue, at the back.
func (q *Queue[T]) Push(l *Link[T]) {
	l.queue, l.prev = q, q.tail
	if q.tail != nil {
		q.tail.next = l
	} else {
		q.head = l
	}
	q.tail = l
	q.len++
}

// Pop removes the oldest link, which must exist, and returns its item.
func (q *Queue[T]) Pop() T {
	l := q.head
	q.Remove(l)
	return l.Item
}

// Remove removes l, and reports whether it was in q.
func (q *Queue[T]) Remove(l *Link[T]) bool {
	if l.queue != q {
		return false
	}
	if l.prev != nil {
		l.prev.next = l.next
	} else {
		q.head = l.next
	}
	if l.next != nil {
		l.next.prev = l.prev
	} else {
		q.tail = l.prev
	}
	l.queue, l.prev, l.next = nil, nil, nil
	q.len--
	return true
}

// Items copies q, for a loop that may change it.
func (q *Queue[T]) Items() []T {
	list := make([]T, 0, q.Len())
	for link := q.Front(); link != nil; link = link.Next() {
		list = append(list, link.Item)
	}
	return list
}
