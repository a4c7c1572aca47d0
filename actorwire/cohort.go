package actorwire

import (
	"slices"

	"github.com/asynkron/protoactor-go/actor"
)

// cohort follows the messages that some mailboxes held at one time, until all have left.
// Lengths cannot show that, if other senders keep a mailbox from emptying.
type cohort struct {
	count    int64 // of the peer's messages that had been delivered by then
	remnants []remnant
}

// remnant is a cohort's part of one mailbox.
type remnant struct {
	mailbox actor.Mailbox
	left    int // at most
	head    ringHead
}

// start forgets the earlier messages.
func (c *cohort) start(count int64, mailboxes []actor.Mailbox) {
	*c = cohort{count: count}
	for _, m := range mailboxes {
		left := m.UserMessageCount() // before the head, so that no message is taken off twice
		c.remnants = append(c.remnants, remnant{m, left, headOf(m)})
	}
}

// hasLeft takes another look.
func (c *cohort) hasLeft() bool {
	for i := range c.remnants {
		r := &c.remnants[i]
		head := headOf(r.mailbox)
		r.left, r.head = min(r.left-head.since(r.head), r.mailbox.UserMessageCount()), head
	}
	c.remnants = slices.DeleteFunc(c.remnants, func(r remnant) bool { return r.left <= 0 })
	return len(c.remnants) == 0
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
