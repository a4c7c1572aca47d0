package match

import (
	"sync"
	"sync/atomic"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// Matcher holds a worker's match queues for one space. It has a lock, not a turn, because
// receives and messages reach it from every CQ and every caller, and a hop through a
// mailbox would cost more than the match.
type Matcher struct {
	// These are set before its first use, and never change.
	MaxMessage int // bytes, for a buffer of the library's
	Copier     *lane.Copier

	// Watcher cancels the receives that nobody waits for.
	Watcher actors.Watcher

	// These let a receive that reads a ring in place do without mu. They change under it,
	// except that a receive drops a preferred peer that has nothing for it.
	empty     atomic.Bool          // if set, the matcher is open and nothing at all is queued
	preferred atomic.Pointer[Peer] // whose ring the worker's receives read, or nil

	// PostsAhead is a hint that a new receive would be posted behind others, and so need
	// not look for its message first. It changes under the lock.
	PostsAhead atomic.Bool

	probedInPlace atomic.Bool // a probe has reported a message that it left in its ring

	mu      sync.Mutex
	queues  proto.Queues[*Recv, *Unexpected]
	peers   fifo.Queue[*Peer]         // accepted, and either connected or with messages left
	starved fifo.Queue[*Peer]         // wait for credit, and for a receive to want them
	subs    fifo.Queue[*Subscription] // that take from any peer
	closed  error

	rounds     uint64 // that peers have had as the preferred one
	filling    int    // in all the peers' lists of that name
	turnUsed   int    // by the first of peers; see nextInTurn
	handedOver int    // from rings to posted receives; see Behind
	pollCut    bool   // a poll has left messages in a transport, since Try last looked
	unaccepted int    // peers that wait for Accept

	spare  []*Recv
	outbox []envelope // to be sent by Unlock
}

// envelope is a message for an endpoint, or else a copy for the copy lane.
type envelope struct {
	to      *actors.Ref
	message any
	copy    *lane.CopyRequest
}

// Lock takes the matcher's lock.
func (m *Matcher) Lock() { m.mu.Lock() }

// Unlock releases the lock, and then sends what is in the outbox.
func (m *Matcher) Unlock() {
	if len(m.outbox) == 0 {
		m.mu.Unlock()
	} else {
		m.unlockAndSend()
	}
}

func (m *Matcher) unlockAndSend() {
	var few [4]envelope
	outbox := append(few[:0], m.outbox...)
	clear(m.outbox)
	m.outbox = m.outbox[:0]
	m.mu.Unlock()
	for _, e := range outbox {
		if e.copy != nil {
			m.Copier.CopyIn(e.copy)
		} else {
			e.to.Tell(e.message)
		}
	}
}

// offer gives a message to the oldest receive that takes it, or else keeps it at
// the place that it has been given.
func (m *Matcher) offer(u *Unexpected) {
	var few [2]*Recv
	standing := few[:0]  // that have been offered it
	var skipping []*Recv // that must not have it
	for taken := false; !taken; {
		posted := m.queues.FindPosted(u.node.From, u.node.Tag)
		if posted == nil {
			m.markOccupied()
			m.queues.Restore(&u.node)
			break
		}
		op := posted.Owner
		if op.standing == nil {
			if m.queues.Unpost(posted); op.skips(u) {
				skipping = append(skipping, op)
			} else {
				taken = m.give(op, u)
			}
			continue
		}
		standing = append(standing, op)
		if taken = op.standing.offer(u); !taken {
			m.queues.Unpost(posted) // to see the receives behind it
		}
	}
	for _, op := range skipping {
		m.repost(op)
	}
	for _, op := range standing {
		op.standing.resume()
	}
}

// Post gives a receive the oldest message that it takes, or else queues it at the place
// that it has been given. The lock is held.
func (m *Matcher) Post(op *Recv) {
	if op.Target.Closed() {
		m.finish(op, Info{}, op.from.Wrap(memh.ErrRegionClosed))
	} else if m.isOpen(op.from) && !m.queues.HasArrived(op.node.From) {
		m.repost(op)
	} else if err := m.ClosedFor(op.from); err != nil {
		m.finish(op, Info{}, err)
	} else if u := m.findFor(op); u != nil {
		m.give(op, u)
	} else if op.from != nil && op.from.ended != nil {
		m.finish(op, Info{}, op.from.ended)
	} else {
		m.repost(op)
	}
}

// Find returns the oldest kept message from a peer, or from any if from is nil. The
// lock is held.
func (m *Matcher) Find(from *Peer, match proto.Match) *Unexpected {
	if node := m.queues.FindArrived(from.listsOrNil(), match); node != nil {
		return node.Owner
	}
	return nil
}

// HasPosted reports whether a receive waits that could take a message of that peer's.
// The lock is held.
func (m *Matcher) HasPosted(from *Peer) bool { return m.queues.Wanted(from.listsOrNil()) }

// isOpen reports whether more messages may be received from a peer, or from any.
func (m *Matcher) isOpen(from *Peer) bool {
	return m.closed == nil && (from == nil || from.closed == nil && from.ended == nil)
}

// ClosedFor returns why this side no longer receives from a peer, or from any, or else
// nil. The lock is held.
func (m *Matcher) ClosedFor(from *Peer) error {
	if from != nil && from.closed != nil {
		return from.closed
	}
	return m.closed
}

// markOccupied sends every receive through the lock, until one finds the queues empty.
func (m *Matcher) markOccupied() {
	if m.empty.Load() {
		m.empty.Store(false)
	}
}

func (m *Matcher) repost(op *Recv) {
	m.markOccupied()
	m.queues.Repost(&op.node)
	if m.starved.Len() > 0 {
		m.Want(op.from)
	}
}

// Want follows a search that found nothing: the message may be stuck at a sender that is
// out of credit. The lock is held.
func (m *Matcher) Want(from *Peer) {
	if from != nil {
		if m.starved.Remove(&from.starvedLink) {
			from.wanted = true
			from.requestRegrant()
		}
		return
	}
	for m.starved.Len() > 0 {
		m.Want(m.starved.Front().Item)
	}
}

// Take removes a message from the matcher's keeping, and frees its credit. The lock is held.
func (m *Matcher) Take(u *Unexpected) {
	if m.filling > 0 {
		u.peer.overtake(u.node.Tag, nil)
	}
	m.queues.Remove(&u.node)
	u.peer.consume(u.credit)
	u.credit = 0
	u.Uncharge()
	if u.peer.disconnected {
		u.peer.forgetIfEmpty()
	}
}

// Drop discards a message. Its sender, if it is waiting, hears that status. The lock is held.
func (m *Matcher) Drop(u *Unexpected, status wire.Status, reason string) {
	m.Take(u)
	if a := u.announcement; a != nil {
		a.claimed = false
		u.peer.Tell(Refused{a.ID, status, reason})
	} else {
		u.Recycle()
	}
}

// Close fails every receive with err, now and later, and drops every message.
func (m *Matcher) Close(err error) {
	m.mu.Lock()
	defer m.Unlock()
	m.closed = err
	m.markOccupied()
	m.failPosted(nil, err)
	for _, p := range m.peers.Items() {
		m.failPosted(p, err)
		p.dropAll(false)
		refreshAll(&p.subs)
	}
	refreshAll(&m.subs)
	m.Watcher.Release()
	m.spare = nil
}

// failPosted fails the receives that name a peer, or that name none.
func (m *Matcher) failPosted(from *Peer, err error) {
	for posted := range m.queues.AllPosted(from.listsOrNil()) {
		if op := posted.Owner; op.sub == nil {
			m.queues.Unpost(posted)
			m.finish(op, Info{}, err)
		}
	}
}

// Usage returns how many places peers have in the matcher's lists, and the memory of the
// accepted ones' small messages.
func (m *Matcher) Usage() (peers, bytes int) {
	m.mu.Lock()
	defer m.Unlock()
	for link := m.peers.Front(); link != nil; link = link.Next() {
		bytes += link.Item.window.Held()
	}
	return m.peers.Len() + m.starved.Len(), bytes
}
