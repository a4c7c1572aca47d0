package match

import (
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// A receive may leave a large message unfinished: it was cancelled, or the sender is slow.
// The message goes back to the queue, deferred: a worker's Recv skips it until it is whole,
// and so, to keep their order, its peer's later messages that the Recv matches.

// turnLength is how many messages in a row nextInTurn takes from one peer.
const turnLength = 16

func (u *Unexpected) isDeferred() bool { return u.announcement != nil && u.announcement.deferred }

func (u *Unexpected) isArriving() bool { return u.isDeferred() && u.announcement.buffered }

// servesAnyPeer reports whether op is a worker's receive into the program's buffer.
func (op *Recv) servesAnyPeer() bool { return op.from == nil && op.mode == IntoBuffer }

// skips reports whether a posted receive must not have u, which is not queued.
func (op *Recv) skips(u *Unexpected) bool {
	return u.peer.deferred > 0 && op.servesAnyPeer() && (u.isDeferred() || op.matcher.Find(u.peer, op.node.Match) != nil)
}

// findFor returns the kept message that op should have, or nil.
func (m *Matcher) findFor(op *Recv) *Unexpected {
	u := m.Find(op.from, op.node.Match)
	if u != nil && u.isDeferred() && op.servesAnyPeer() {
		return m.nextInTurn(op.node.Match, func(u *Unexpected) bool { return !u.isDeferred() })
	}
	return u
}

// findPastArriving is Find, except that for any peer it passes those whose oldest message is
// on its way into a buffer of the library's. Their small messages would otherwise wait for a poll
// each, which moves a ringful of every large one.
func (m *Matcher) findPastArriving(from *Peer, match proto.Match, to Destination) (_ *Unexpected, passed bool) {
	u := m.Find(from, match)
	if u == nil || from != nil || !u.isArriving() {
		return u, false
	}
	suits := func(u *Unexpected) bool {
		if u.isArriving() && to == ToLibrary { // a caller's own buffer could have it without the budget
			u.announcement.sought = true
		}
		return !u.isArriving()
	}
	suits(u) // its peer's turn may not come before its next review
	return m.nextInTurn(match, suits), true
}

// nextInTurn is for when the oldest message cannot be had. It returns the oldest of some
// peer, if that suits, and the peers take turns.
func (m *Matcher) nextInTurn(match proto.Match, suits func(*Unexpected) bool) *Unexpected {
	for range m.peers.Len() + 1 {
		link := m.peers.Front()
		if link == nil {
			break
		}
		if u := m.Find(link.Item, match); u != nil && m.turnUsed < turnLength && suits(u) {
			m.turnUsed++
			return u
		}
		m.turnUsed = 0
		m.peers.Remove(link)
		m.peers.Push(link)
	}
	return nil
}

// A receive that gives way must not undo its peer's order. So each peer has a list of
// the messages that are filling a worker's receives, and those note when a later message
// that they match has gone to another receive for good.

func (p *Peer) startFilling(a *Announcement) {
	a.filling.Item, a.overtaken = a, false
	p.filling.Push(&a.filling)
	p.Matcher.filling++
	p.Matcher.markOccupied()
}

func (p *Peer) stopFilling(a *Announcement) {
	if p.filling.Remove(&a.filling) {
		p.Matcher.filling--
	}
}

// overtake notes a message with that tag in the list, up to end or else all through.
func (p *Peer) overtake(tag uint64, end *Announcement) {
	for link := p.filling.Front(); link != nil && link.Item != end; link = link.Next() {
		a := link.Item
		a.overtaken = a.overtaken || a.recv.node.Match.Matches(tag)
	}
}

// isNewest reports whether no later message that its receive matches has left the queue.
func (a *Announcement) isNewest() bool {
	for link := a.filling.Next(); link != nil; link = link.Next() {
		if a.recv.node.Match.Matches(link.Item.message.node.Tag) {
			return false
		}
	}
	return !a.overtaken
}

// maySkipQueue reports whether the peer's next message may go straight to a receive.
func (p *Peer) maySkipQueue() bool { return p.deferred == 0 && p.filling.Len() == 0 }

// ReviewReceive says whether the receive that the message is filling was cancelled, or
// should give way to another peer's message.
func (a *Announcement) ReviewReceive(slow bool) (cancelled, contested bool) {
	p := a.Peer()
	m := p.Matcher
	m.mu.Lock()
	defer m.Unlock()
	op := a.recv
	if op.cause != nil || !slow || !op.servesAnyPeer() || !a.isNewest() || m.ClosedFor(p) != nil {
		return op.cause != nil, false
	}
	others := func(u *Unexpected) bool { return u.peer != p && !u.isDeferred() }
	return false, m.starved.Len() > 0 || m.nextInTurn(op.node.Match, others) != nil
}

// ReviewBuffered looks at a message that waits for a buffer of the library's. If no
// receive needs one any longer, it is unbuffered, and target is its receive's, if any.
func (a *Announcement) ReviewBuffered() (wanted, unbuffered bool, target *lane.Source) {
	m := a.Peer().Matcher
	m.mu.Lock()
	defer m.Unlock()
	op, sought := a.recv, a.sought
	a.sought = false
	switch {
	case op != nil && op.allocates():
		return op.sub == nil || op.sub.sink.HasRoom(), false, nil
	case op != nil:
		target = &op.Target
	case sought: // by a RecvMessage, which is likely to come again
		return true, false, nil
	}
	a.buffered = false
	a.undefer()
	return false, true, target
}

// NoteSlow lets a subscription start other messages beside this one.
func (a *Announcement) NoteSlow() {
	m := a.Peer().Matcher
	m.mu.Lock()
	defer m.Unlock()
	if op := a.recv; !a.slow {
		if a.slow = true; op != nil && op.sub != nil {
			op.sub.Seek()
		}
	}
}

// Release parts the message from its receive, whose buffer it no longer uses. Buffered
// says that it goes on into a buffer of the library's.
func (a *Announcement) Release(buffered bool) {
	m := a.Peer().Matcher
	m.mu.Lock()
	defer m.Unlock()
	op := a.recv
	a.buffered = buffered
	m.detach(op, buffered || op.cause == nil)
	if op.cause != nil {
		m.finish(op, Info{}, op.cause)
	} else {
		m.Post(op)
	}
}

// detach gives the message of op back to its claim, or to its place in the queue.
func (m *Matcher) detach(op *Recv, deferred bool) {
	a := op.announcement
	u := &a.message
	a.recv, op.announcement = nil, nil
	u.peer.stopFilling(a)
	if op.Claim != nil {
		op.Claim.message, a.claimed = u, true
	}
	switch {
	case m.ClosedFor(u.peer) != nil:
		m.Drop(u, wire.Dropped, "")
	case op.Claim == nil:
		if deferred && !a.deferred {
			a.deferred = true
			u.peer.deferred++
		}
		m.offer(u)
	}
}

// Retry lets a worker's receives try a deferred message again.
func (a *Announcement) Retry() {
	m := a.Peer().Matcher
	m.mu.Lock()
	defer m.Unlock()
	a.undefer()
}

// undefer gives the receives that skipped the message's peer what they can now have.
func (a *Announcement) undefer() {
	if !a.deferred {
		return
	}
	p := a.Peer()
	m := p.Matcher
	a.deferred = false
	p.deferred--
	for posted := range m.queues.AllPosted(nil) {
		if u := m.Find(p, posted.Match); u != nil && !u.isDeferred() && posted.Owner.servesAnyPeer() {
			m.queues.Unpost(posted)
			m.give(posted.Owner, u)
		}
	}
}
