package actorwire

import (
	"fmt"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
)

// marker follows a cohort through a mailbox that shows only its length. A busy actor's may
// be as steady as a stuck one's, and Proto.Actor has no message that an actor does not see.
type marker struct {
	priority int8
	posting  atomic.Bool // which lasts while a bounded mailbox is full
	passed   *atomic.Bool
}

// markerAddress takes the answers to markers. It is no node's. Each marker has a PID of
// its own there, since a PID keeps the node that resolved it.
const markerAddress = "actorwire marker"

// GetAutoResponse implements [actor.AutoRespond]. The actor has had the marker.
func (m *marker) GetAutoResponse(actor.Context) any {
	m.passed.Store(true)
	return m
}

// GetPriority implements [actor.PriorityMessage].
func (m *marker) GetPriority() int8 { return m.priority }

// AutoReceiveMessage lets an actor pass over it, as over the events of its own life.
func (*marker) AutoReceiveMessage() {}

// NotInfluenceReceiveTimeout implements [actor.NotInfluenceReceiveTimeout].
func (*marker) NotInfluenceReceiveTimeout() {}

// IgnoreDeadLetterLogging implements [actor.IgnoreDeadLetterLogging].
func (*marker) IgnoreDeadLetterLogging() {}

// postMarker may block, or run the actor.
func (n *Node) postMarker(to *actor.PID, mailbox actor.Mailbox, m *marker) {
	defer func() {
		if p := recover(); p != nil { // of a program's own mailbox
			n.warn(to, fmt.Errorf("posting a marker: panic: %v", p))
		}
		m.posting.Store(false)
	}()
	if m.priority != actor.DefaultPriority {
		mailbox.PostUserMessage(m) // an envelope would hide its priority
		return
	}
	mailbox.PostUserMessage(&actor.MessageEnvelope{Message: m, Sender: actor.NewPID(markerAddress, "marker")})
}

// topPriority is the highest that Proto.Actor's mailboxes tell apart.
const topPriority = 7

// priorityOf returns the queue that a priority mailbox would put message in.
func (t *target) priorityOf(message any) int8 {
	if m, ok := message.(actor.PriorityMessage); ok && t.mayReorder {
		return askPriority(m)
	}
	return actor.DefaultPriority
}

func askPriority(m actor.PriorityMessage) (priority int8) {
	defer func() {
		if recover() != nil { // a mailbox that asks too fails the message
			priority = actor.DefaultPriority
		}
	}()
	return min(max(m.GetPriority(), 0), topPriority)
}

// costs is the cost of some messages at each priority.
type costs [topPriority + 1]int64

func (c costs) minus(other costs) costs {
	for p := range c {
		c[p] -= other[p]
	}
	return c
}

func (c costs) sum() (total int) {
	for _, cost := range c {
		total += int(cost)
	}
	return total
}

// markerPriority leaves up to maxOvertaken behind, so that a few starved messages do not
// hold up the rest.
func (c costs) markerPriority() int8 {
	priority, below := actor.DefaultPriority, int64(0)
	for p, cost := range c {
		if cost > 0 && below <= maxOvertaken {
			priority = int8(p)
		}
		below += cost
	}
	return priority
}
