package actorwire

import (
	"errors"
	"time"
)

var errDeadlock = errors.New("actors on different nodes are waiting for each other, and 256 MiB of messages are waiting for them")

// backlog is messages that senders may have to wait for: a link's window, or a mailbox.
type backlog struct {
	limit    int       // senders wait while cost is at least this
	cost     int       // of the messages
	moved    time.Time // when it last made progress, or began to be full
	openings int       // times that progress has left it with room
}

func (b *backlog) isFull() bool { return b.cost >= b.limit }

func (b *backlog) charge(cost int) {
	wasFull := b.isFull()
	if b.cost += cost; !wasFull && b.isFull() {
		b.moved = time.Now()
	}
}

func (b *backlog) release(cost int) {
	if b.cost, b.moved = b.cost-cost, time.Now(); !b.isFull() {
		b.openings++
	}
}

// verdict is what becomes of a sender.
type verdict int

const (
	pass verdict = iota
	wait
	refuse
)

// decide judges a sender whose backlog is full.
//
// An actor that waits here takes nothing from its own mailbox. If this node is holding a
// peer up meanwhile, and the backlog has stalled, each may be waiting for the other. So the
// actor passes, which lets it empty its mailbox. Any other goroutine passes only after a
// long stall, in case an actor is waiting for it: sooner, and it would fill the room that
// the actors need.
func (b *backlog) decide(urgent, holding bool, identify func() caller) verdict {
	room := b.cost < deadlockLimit
	if urgent && room {
		return pass
	}
	stall := time.Since(b.moved)
	if stall < briefStall {
		return wait
	}
	who := identify()
	switch {
	case !holding && who != callerInbound:
		return wait
	case room && (stall >= longStall || who != callerOther):
		return pass
	case stall >= longStall && who != callerOther:
		return refuse
	}
	return wait
}

// awaitRoom waits until the link can take a message. It needs mu, and lets go of it meanwhile.
//
// A window that has had room admits one message of each sender that was waiting, though a quicker
// one has filled it again, up to overdraft. Otherwise that one could keep the others out.
func (l *link) awaitRoom(target string, large bool, cost int, urgent bool) error {
	var opened *backlog // during the last wait
	for waited := false; ; waited = true {
		switch {
		case l.closing:
			return errShutDown
		case l.cause != nil && waited:
			return l.cause
		case l.cause != nil:
			return errLinkGone
		case !large && !l.window.isFull() && len(l.full)+len(l.queues) == 0: // as is usual
			return nil
		}
		mailbox, window := l.full[target], &l.window
		if large || l.queues[target] != nil {
			window = &l.large
		}
		verdict := l.judge(mailbox, urgent)
		if window != opened || window.cost >= overdraft*window.limit {
			verdict = max(verdict, l.judge(window, urgent))
		}
		switch verdict {
		case pass:
			if mailbox != nil {
				mailbox.cost += cost
			}
			return nil
		case refuse:
			return errDeadlock
		case wait:
			before := window.openings
			l.awaitChange()
			if opened = nil; window.openings != before {
				opened = window
			}
		}
	}
}

func (l *link) judge(b *backlog, urgent bool) verdict {
	if b == nil || !b.isFull() {
		return pass
	}
	return b.decide(urgent, l.node.holding.Load() > 0, identifyCaller)
}

// awaitChange also returns in time to notice a stall.
func (l *link) awaitChange() {
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	changed := l.changed
	l.mu.Unlock()
	defer l.mu.Lock()
	select {
	case <-changed:
	case <-time.After(briefStall):
	}
}

func (l *link) wakeWaiters() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}
