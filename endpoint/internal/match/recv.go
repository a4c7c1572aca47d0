package match

import (
	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// maxSpare bounds the finished receives that a matcher keeps for reuse.
const maxSpare = 4096

// Mode is what a receive does with the message that it matches.
type Mode uint8

// The modes.
const (
	IntoBuffer  Mode = iota // copies it to Target
	IntoClaimed             // likewise, for one message that is already claimed
	Probing                 // reports it, and leaves it
	Claiming                // hands it to Claim
	Discarding              // drops it
	Standing                // may take any number
)

// Promise resolves a receive's future, whose type is the program's. The lock is held.
type Promise interface {
	// Holds reports whether it is still to resolve the future of t.
	Holds(t actors.Ticket) bool
	// Resolve is called once for each receive.
	Resolve(info Info, err error)
}

// Recv is a receive. Its matcher's lock guards it, except that an endpoint or the copy
// lane uses its Target while filling it.
type Recv struct {
	// Promise is the caller's to set and to bind. It stays when the Recv is reused.
	Promise Promise

	matcher *Matcher // never changes, even on reuse
	recvState
}

type recvState struct {
	// The caller sets these, before Post.
	Target lane.Source // which the receive releases
	Claim  *Claim

	node  proto.Posted[*Recv, *Unexpected]
	from  *Peer // nil means any peer
	mode  Mode
	cause error // of a cancellation that came after the match

	standing     standingRecv
	sub          *Subscription // that this is, or is receiving for
	fetch        *fetch        // that waits for it, in place of Promise
	announcement *Announcement // that it has matched
}

// standingRecv takes any number of messages.
type standingRecv interface {
	// offer reports whether it took u. If not, its Recv leaves the queue.
	offer(u *Unexpected) (taken bool)
	// resume follows offer, and puts the Recv back if it should be.
	resume()
}

// NewRecv makes a receive, from one peer or from any, with the newest place in the queue.
// The lock is held from here until the receive is posted.
func (m *Matcher) NewRecv(from *Peer, match proto.Match, mode Mode) (op *Recv) {
	if last := len(m.spare) - 1; last >= 0 {
		op, m.spare = m.spare[last], m.spare[:last]
	} else {
		op = &Recv{matcher: m}
	}
	op.from, op.mode = from, mode
	op.node.Match, op.node.From, op.node.Owner = match, from.listsOrNil(), op
	m.queues.NumberPosted(&op.node)
	return op
}

// give hands a message to a receive that is not standing and not posted, and
// reports whether it was taken.
func (m *Matcher) give(op *Recv, u *Unexpected) (taken bool) {
	info := u.Info()
	if op.mode == Probing {
		m.finish(op, info, nil)
		return false
	}
	if op.mode == Discarding {
		m.Drop(u, wire.Done, "")
		m.finish(op, info, nil)
		return true
	}
	if a := u.announcement; a != nil && !a.buffered && op.servesAnyPeer() {
		m.queues.Remove(&u.node) // it may come back, and holds no credit
		u.peer.startFilling(a)
	} else {
		m.Take(u)
	}
	switch {
	case op.mode == Claiming:
		op.Claim.hold(u)
		m.finish(op, info, nil)
	case u.announcement != nil:
		m.attach(op, u.announcement)
	default:
		m.fill(op, u)
	}
	return true
}

// allocates reports whether the receive has no buffer of the program's.
func (op *Recv) allocates() bool { return op.sub != nil || op.fetch != nil && op.fetch.allocates }

// attach makes op the receive of an announced message, and starts its transfer.
func (m *Matcher) attach(op *Recv, a *Announcement) {
	a.recv, op.announcement, a.sought = op, a, true
	switch {
	case a.buffered: // it has started, for an earlier receive
		return
	case op.allocates():
		a.buffered, a.target = true, nil
	default:
		a.target = &op.Target
	}
	a.Peer().Tell(Matched{a})
}

// finish gives the buffer back and resolves the future.
func (m *Matcher) finish(op *Recv, info Info, err error) {
	op.Target.Release()
	if op.fetch != nil {
		op.fetch.promise.Resolve(op.fetch.whole, err)
	} else {
		op.Promise.Resolve(info, err)
	}
	m.recycle(op)
}

func (m *Matcher) recycle(op *Recv) {
	op.recvState = recvState{}
	if len(m.spare) < maxSpare {
		m.spare = append(m.spare, op)
	}
}

// Cancel implements actors.Canceler. A receive whose buffer a rendezvous is filling ends
// when its endpoint next reviews that. One that the copy lane has is too late to cancel.
func (op *Recv) Cancel(t actors.Ticket, cause error) {
	m := op.matcher
	m.mu.Lock()
	defer m.Unlock()
	if !op.Promise.Holds(t) {
		return
	}
	a := op.announcement
	if a != nil {
		op.cause = a.explain(op.node.Match, cause)
	} else {
		op.cause = m.explain(op.from, op.node.Match, cause)
	}
	switch {
	case a != nil && a.buffered:
		m.detach(op, true)
		m.finish(op, Info{}, op.cause)
	case op.node.Queued():
		m.queues.Unpost(&op.node)
		m.finish(op, Info{}, op.cause)
	}
}
