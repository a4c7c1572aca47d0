package match

import (
	"iter"
	"log/slog"
	"sync"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/budget"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// Host is the endpoint, as its peers in the matchers see it.
type Host interface {
	// Any goroutine may call these, under the matcher's lock too.

	// Wrap names the peer in err.
	Wrap(err error) error
	// AwaitsAccept reports whether this side dialled, and the peer has yet to accept it.
	AwaitsAccept() bool
	// PrepareAbort comes before an [Oversized] that aborts the endpoint, and returns the error
	// that it will end with.
	PrepareAbort(cause error) error

	// These belong to the turn.

	// Post queues a packet on the lane that keeps order.
	Post(p *lane.Packet)
	// PostWithNext is Post for one that can wait for the next frame, or the next poll.
	PostWithNext(p *lane.Packet)
	// Violated ends the endpoint, whose peer has broken the protocol.
	Violated(err error)
	// AwaitBudget asks for a later call of [Peer.RetryBudget], since that share is spent.
	AwaitBudget(share string)
}

// Consumer takes a peer's messages in place of receives.
type Consumer interface {
	// Check validates a message, under the turn.
	Check(u *Unexpected) error
	// Arrived follows the queueing of a message, under the lock.
	Arrived()
}

// Wiring is what a [Peer] has of its endpoint and its worker.
type Wiring struct {
	Host     Host
	Ref      *actors.Ref // the endpoint's actor
	Log      *slog.Logger
	Matcher  *Matcher
	Space    wire.Space
	Budget   *budget.Budget
	Class    *budget.Class // of its large messages' buffers
	Consumer Consumer      // or nil
}

// Peer is the receives, unexpected messages and credit of one peer in one matcher.
type Peer struct {
	Wiring // never changes

	// Buffers is the peer's account for its large messages. It has a lock of its own.
	Buffers budget.Account

	// The endpoint's turn owns these.
	inPlace   inPlace
	sentLast  bool // the peer has said that it sends no more
	announced announcements
	grant     grant

	// The matcher's lock guards the rest.
	lists proto.Origin[*Recv, *Unexpected]
	link  fifo.Link[*Peer] // in Matcher.peers
	subs  fifo.Queue[*Subscription]

	deferred     int                       // messages; see defer.go
	filling      fifo.Queue[*Announcement] // likewise
	lastRound    uint64                    // as the matcher's preferred peer
	accepted     bool
	held         fifo.Queue[*Unexpected] // arrived before Accept
	ended        error                   // no more will arrive; receives get this after the last
	disconnected bool
	endNotices   int // subscriptions that have yet to report the end
	endedBytes   int // of the endpoint, once it is disconnected
	endedCharge  budget.EndedCharge
	closed       error // this side wants no more
	spared       bool  // see Spare

	copies     int       // into devices, that the copy lane has
	copiesOver sync.Cond // signalled when copies falls to 0

	window      wire.Window
	need        uint64           // the grant that a starved sender waits for, or 0
	starvedLink fifo.Link[*Peer] // in Matcher.starved
	wanted      bool             // a receive found nothing while it was starved
	grown       bool             // the window has, since the last decision
	regranting  bool             // a Regrant is on its way to the endpoint
}

// Init readies p, which must not move afterwards.
func (p *Peer) Init(w Wiring) {
	p.Wiring = w
	p.link.Item, p.starvedLink.Item = p, p
	p.copiesOver.L = &w.Matcher.mu
	p.window.Budget = w.Budget.Messages
	p.Buffers.Buffers, p.Buffers.Class = &w.Budget.Buffers, w.Class
	p.announced = announcements{share: &w.Budget.Announcements, owed: &w.Budget.Owed, limit: wire.FirstLimit(w.Space)}
	if m := w.Matcher; w.Space == wire.Tags {
		m.mu.Lock()
		m.unaccepted++
		m.Unlock()
	}
}

func (p *Peer) listsOrNil() *proto.Origin[*Recv, *Unexpected] {
	if p == nil {
		return nil
	}
	return &p.lists
}

// Tell sends the endpoint a message once the lock, which is held, is released.
func (p *Peer) Tell(message any) {
	p.Matcher.outbox = append(p.Matcher.outbox, envelope{to: p.Ref, message: message})
}

// Oldest returns the peer's oldest kept message, or nil. The lock is held.
func (p *Peer) Oldest() *Unexpected {
	if node := p.Matcher.queues.OldestArrived(&p.lists); node != nil {
		return node.Owner
	}
	return nil
}

// Kept yields the peer's kept messages, which may be dropped meanwhile. The lock is held.
func (p *Peer) Kept() iter.Seq[*Unexpected] {
	return func(yield func(*Unexpected) bool) {
		for node := range p.Matcher.queues.AllArrived(&p.lists) {
			if !yield(node.Owner) {
				return
			}
		}
	}
}

// HeldBytes returns the memory of the peer's small messages that no receive has taken.
func (p *Peer) HeldBytes() int {
	p.Matcher.mu.Lock()
	defer p.Matcher.Unlock()
	return p.window.Held()
}

// Accept lets the peer's messages match.
func (p *Peer) Accept() {
	m := p.Matcher
	m.mu.Lock()
	defer m.Unlock()
	p.stopAwaitingAccept()
	p.accepted = true
	m.peers.Push(&p.link)
	disconnected := p.disconnected
	p.disconnected = false // so that it is not forgotten halfway
	for p.held.Len() > 0 {
		if u := p.held.Pop(); !p.enqueue(u, u.credit) {
			m.Drop(u, wire.Dropped, "")
		}
	}
	p.disconnected = disconnected
	if p.ended != nil {
		p.reportEnd()
	}
	if p.need != 0 {
		p.requestRegrant()
	}
	p.forgetIfEmpty()
}

func (p *Peer) stopAwaitingAccept() {
	if p.Space == wire.Tags && !p.accepted && p.closed == nil {
		p.Matcher.unaccepted--
	}
}

// SentLast makes any further message a violation. It belongs to the turn.
func (p *Peer) SentLast() { p.sentLast, p.inPlace.stopped = true, true }

// End notes that no more messages will come. Receives get err once they have had the last.
func (p *Peer) End(err error) {
	p.Matcher.mu.Lock()
	defer p.Matcher.Unlock()
	p.end(err)
}

func (p *Peer) end(err error) {
	if p.ended != nil {
		return
	}
	p.ended = err
	p.Matcher.failPosted(p, err)
	if p.accepted {
		p.reportEnd()
	}
}

func (p *Peer) reportEnd() {
	for link := p.Matcher.subs.Front(); link != nil; link = link.Next() {
		link.Item.noteEnd(p)
	}
	p.refreshSubscriptions()
}

func (p *Peer) dropEndNotice() {
	p.endNotices--
	p.forgetIfEmpty()
}

func (p *Peer) refreshSubscriptions() {
	refreshAll(&p.subs)
	refreshAll(&p.Matcher.subs)
}

// Disconnect is End for an endpoint that has ended, under its turn. Its messages stay
// receivable. They keep it alive, as do unread notices of its end, so until the last has
// gone its own bytes count against the budget.
func (p *Peer) Disconnect(err error, bytes int) {
	p.announced.lower(p.announced.raised)
	p.inPlace.stop()
	m := p.Matcher
	m.mu.Lock()
	defer m.Unlock()
	p.end(err)
	p.disconnected = true
	p.window.Close()
	p.endedBytes = bytes
	m.preferred.CompareAndSwap(p, nil)
	m.starved.Remove(&p.starvedLink)
	p.forgetIfEmpty()
}

// Close fails the peer's receives, now and later, and drops its messages.
func (p *Peer) Close(err error) {
	p.Matcher.mu.Lock()
	defer p.Matcher.Unlock()
	if p.closed != nil {
		return
	}
	p.stopAwaitingAccept()
	p.closed = err
	p.inPlace.usable.Store(false)
	p.Matcher.failPosted(p, err)
	p.dropAll(p.spared)
	p.refreshSubscriptions()
}

// Spare has Close leave to the consumer the active messages whose sends are over. The lock is held.
func (p *Peer) Spare() { p.spared = true }

func (p *Peer) dropAll(spare bool) {
	for p.held.Len() > 0 {
		p.Matcher.Drop(p.held.Pop(), wire.Dropped, "")
	}
	for u := range p.Kept() {
		if !spare || u.Tag() != wire.NoCall || u.announcement != nil {
			p.Matcher.Drop(u, wire.Dropped, "")
		}
	}
}

func (p *Peer) forgetIfEmpty() {
	switch {
	case !p.disconnected:
	case p.window.Held() == 0 && p.endNotices == 0:
		p.Budget.ReleaseEnded(&p.endedCharge)
	case p.endedCharge == budget.EndedCharge{}:
		p.endedCharge = p.Budget.ChargeEnded(p.endedBytes)
	}
	if p.disconnected && p.subs.Len() == 0 && p.Oldest() == nil {
		p.Matcher.peers.Remove(&p.link)
	}
}
