package actorwire

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// cohort follows the messages that some mailboxes held at one time, until all have left.
// Lengths cannot show that, if other senders keep a mailbox from emptying. The default kind
// shows where it is read, and any other gets a marker once it has stopped shrinking.
type cohort struct {
	count    int64 // of the peer's messages that had been delivered by then
	priority int8  // of its markers; lower messages may stay behind
	remnants []remnant
}

// remnant is a cohort's part of one mailbox.
type remnant struct {
	mailbox actor.Mailbox
	left    int // at most
	head    ringHead

	since    time.Time     // when left last fell, or a marker was posted
	patience time.Duration // from then until the next marker
	marker   *marker       // the latest, or nil
}

// start forgets the earlier messages.
func (c *cohort) start(count int64, priority int8, mailboxes []actor.Mailbox) {
	*c = cohort{count: count, priority: priority}
	for _, m := range mailboxes {
		left := m.UserMessageCount() // before the head, so that no message is taken off twice
		c.remnants = append(c.remnants, remnant{mailbox: m, left: left, head: headOf(m), since: time.Now(), patience: markerDelay})
	}
}

// hasLeft takes another look. It calls post with each marker that is due.
func (c *cohort) hasLeft(post func(actor.Mailbox, *marker)) bool {
	for i := range c.remnants {
		r := &c.remnants[i]
		if r.look(); r.needsMarker() {
			post(r.mailbox, r.newMarker(c.priority))
		}
	}
	c.remnants = slices.DeleteFunc(c.remnants, func(r remnant) bool { return r.left <= 0 })
	return len(c.remnants) == 0
}

func (r *remnant) look() {
	head := headOf(r.mailbox)
	left := min(r.left-head.since(r.head), r.mailbox.UserMessageCount())
	if r.marker != nil && r.marker.passed.Load() {
		left = 0
	}
	if left < r.left {
		r.since = time.Now()
	}
	r.left, r.head = left, head
}

func (r *remnant) needsMarker() bool {
	return r.left > 0 && r.head.size == 0 && time.Since(r.since) >= r.patience && (r.marker == nil || !r.marker.posting.Load())
}

// newMarker allows for the loss of the last, to a panic or a mailbox that drops messages.
// Each waits twice as long, so a stuck actor gets few.
func (r *remnant) newMarker(priority int8) *marker {
	m := &marker{priority: priority, passed: new(atomic.Bool)}
	if r.marker != nil {
		m.passed = r.marker.passed
	}
	m.posting.Store(true)
	r.marker, r.since, r.patience = m, time.Now(), max(2*r.patience, markerRetry)
	return m
}

// ringHead is where a ring of that size is next read.
type ringHead struct{ index, size int }

// since is the least that has been read since before. A ring that grows starts again.
func (h ringHead) since(before ringHead) int {
	if h.size == 0 || h.size != before.size {
		return 0
	}
	return (h.index - before.index + h.size) % h.size
}
