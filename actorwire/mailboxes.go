package actorwire

import (
	"maps"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// target is a local actor that a peer sends to. A mailbox only counts its messages, so
// their cost is worked out from that of the last ones that were delivered.
type target struct {
	// These never change.
	node       *Node
	pid        *actor.PID
	process    actor.Process
	mailbox    counter // nil if it has none, as a future, or one that needs no bound
	mayBlock   bool    // a delivery can wait for an actor
	isRouter   bool
	mayReorder bool // it has a mailbox that is not of the default kind

	total     tally
	marks     []tally // total, every mailboxStep, as far back as may still be in the mailbox
	sinceMark int     // the cost that total has gained on the last of them
	taken     costs   // of the last mark that has left it, at each priority
	length    int     // of the mailbox, at the last look
	isFull    bool
	cohort    cohort // only while it is full
}

// counter is an actor's mailbox, or a router's routees.
type counter interface{ UserMessageCount() int }

// tally counts from the first message that the peer sent to an actor.
type tally struct {
	count int64
	costs costs
}

func (t *target) waiting() costs { return t.total.costs.minus(t.taken) }
func (t *target) backlog() int   { return t.waiting().sum() }

// mailboxes returns those that its messages may be in.
func (t *target) mailboxes() []actor.Mailbox {
	if r, ok := t.mailbox.(*routees); ok {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.mailboxes
	}
	return []actor.Mailbox{t.mailbox.(actor.Mailbox)}
}

// look updates the backlog, and reports whether the mailbox has shrunk.
func (t *target) look() (moving bool) {
	length := t.mailbox.UserMessageCount()
	moving, t.length = length < t.length, length
	if t.take(t.total.count-int64(length), 0); !t.isFull {
		return moving
	}
	left := t.cohort.hasLeft(t.post)
	if left {
		t.take(t.cohort.count, t.cohort.priority)
	}
	// A marker that is lower than it now need be may starve.
	if priority := t.waiting().markerPriority(); left || priority > t.cohort.priority {
		t.cohort.start(t.total.count, priority, t.mailboxes())
	}
	return moving
}

// take notes that the first count messages have left, but for those of a lower priority.
func (t *target) take(count int64, priority int8) {
	gone := 0
	for ; gone < len(t.marks) && t.marks[gone].count <= count; gone++ {
		copy(t.taken[priority:], t.marks[gone].costs[priority:])
	}
	t.marks = slices.Delete(t.marks, 0, gone)
}

func (t *target) post(mailbox actor.Mailbox, m *marker) { go t.node.postMarker(t.pid, mailbox, m) }

// mailboxes is the actors that one peer sends to. Its inbound's lock guards it.
type mailboxes struct {
	node    *Node
	targets map[string]*target // those with a mailbox, by id
	live    int                // how many were left when the stopped ones were last dropped
	full    []*target
	changed bool // full has grown since the last review
}

func (m *mailboxes) isLive(t *target) bool {
	process, _ := m.node.system.ProcessRegistry.GetLocal(t.pid.Id)
	return process == t.process // which is a pointer, if it has a mailbox
}

// review drops the mailboxes that are no longer full, and describes the rest.
func (m *mailboxes) review() (full []fullMailbox, changed bool) {
	changed, m.changed = m.changed, false
	m.full = slices.DeleteFunc(m.full, func(t *target) bool {
		moving := t.look()
		if t.isFull = t.backlog() > mailboxLimit/2 && m.isLive(t); t.isFull {
			full = append(full, fullMailbox{t.pid.Id, t.backlog(), moving})
		} else {
			t.cohort = cohort{}
			m.node.holding.Add(-1)
		}
		changed = changed || moving || !t.isFull
		return !t.isFull
	})
	return full, changed
}

func (m *mailboxes) close() {
	m.node.holding.Add(-int64(len(m.full)))
	m.full = nil
}

// target returns the receiver of messages for that id.
func (in *inbound) target(id string) *target {
	in.mu.Lock()
	defer in.mu.Unlock()
	m := &in.mailboxes
	process, _ := in.node.system.ProcessRegistry.GetLocal(id)
	if t := m.targets[id]; t != nil && t.process == process {
		return t
	}
	t := &target{node: in.node, pid: in.node.system.NewLocalPID(id), process: process}
	if isFuture(t.pid) {
		return t
	}
	t.mailbox, t.mayBlock = mailboxOf(process)
	if t.isRouter = isRouter(process); t.isRouter {
		t.mailbox = &routees{node: in.node, router: id}
	} else if t.mailbox == nil {
		return t
	}
	t.mayReorder = t.isRouter || headOf(t.mailbox.(actor.Mailbox)).size == 0
	if len(m.targets) > 2*m.live {
		maps.DeleteFunc(m.targets, func(_ string, t *target) bool { return !m.isLive(t) })
		m.live = len(m.targets)
	}
	m.targets[id] = t
	return t
}

// charge notes messages that were delivered to t, and has their sender wait if t is too
// far behind.
func (in *inbound) charge(t *target, priority int8, count, cost int) {
	if t == nil || t.mailbox == nil {
		return
	}
	filled, overrun := in.tally(t, priority, count, cost)
	if filled {
		in.report()
	}
	for overrun && in.endpoint.Err() == nil {
		time.Sleep(reportDelay)
		in.mu.Lock()
		overrun = t.isFull
		in.mu.Unlock()
	}
}

// tally reports whether t has just become full, and whether it is past the hard limit.
func (in *inbound) tally(t *target, priority int8, count, cost int) (filled, overrun bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	t.total.count += int64(count)
	t.total.costs[priority] += int64(cost)
	if t.sinceMark += cost; t.sinceMark < mailboxStep || in.over {
		return false, false
	}
	m := &in.mailboxes
	t.marks, t.sinceMark = append(t.marks, t.total), 0
	if !t.isFull {
		t.look()
		if filled = t.backlog() > mailboxLimit; filled {
			t.isFull, m.changed, m.full = true, true, append(m.full, t)
			in.node.holding.Add(1)
			in.reportSoon()
		}
	}
	return filled, t.backlog() > mailboxHardLimit
}
