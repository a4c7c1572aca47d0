package match

import (
	"bytes"
	"errors"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/internal/sizepool"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto/wire"
)

// Announcement is the matcher's side of a message whose payload is still with its sender.
type Announcement struct {
	// These never change.
	ID   uint64 // of the transfer
	Size int

	weight int // in Peer.announced, until the payload moves; the turn owns it

	// Kept says that its buffer of the library's will not be released. It is set before that
	// is asked for.
	Kept bool

	target *lane.Source // set just before Matched is sent, of which one at most is on its way

	// The matcher's lock guards the rest.
	message   Unexpected
	recv      *Recv                    // the receive that has it, if any
	whole     *Unexpected              // the library's buffer, if it filled while a claim had the message
	filling   fifo.Link[*Announcement] // in Peer.filling
	buffered  bool                     // it goes to a buffer of the library's, so receives may come and go
	overtaken bool
	claimed   bool
	deferred  bool  // see defer.go
	slow      bool  // see NoteSlow
	sought    bool  // a receive has matched it since the last ReviewBuffered
	gone      error // why it can no longer be received, once it cannot
}

// The messages by which a matcher hands an announcement back to its endpoint.
type (
	// Matched starts the rendezvous.
	Matched struct{ Announcement *Announcement }
	// Refused says that no receive is to have the message.
	Refused struct {
		ID     uint64 // of the announcement
		Status wire.Status
		Reason string
	}
)

// Target is nil for a buffer of the library's. The endpoint borrows it until it calls
// Conclude or Release.
func (m Matched) Target() *lane.Source { return m.Announcement.target }

// Announce fills in a from an RTS, under the turn, and counts it against the peer's limit. Its
// error is a violation.
func (p *Peer) Announce(a *Announcement, rts *wire.RTS) error {
	a.ID, a.Size = rts.Transfer, rts.Size
	u := &a.message
	u.buf, u.meta, u.framed, u.announcement = bytes.Clone(rts.Meta), len(rts.Meta), rts.Framed, a
	u.address(p, rts.Tag)
	if p.announced.full() {
		return wire.Violation("more than %d messages announced", p.announced.limit)
	}
	if err := p.check(u); err != nil {
		return err
	}
	a.weight = wire.Weight(len(rts.Meta))
	p.announced.add(a.weight)
	return nil
}

// Offer lets the message match, unless this side has closed.
func (a *Announcement) Offer() (offered bool) {
	p := a.Peer()
	p.Matcher.mu.Lock()
	defer p.Matcher.Unlock()
	return p.enqueue(&a.message, 0)
}

// Unannounce frees the message's place under the peer's limit. It belongs to the turn,
// and calling it again is harmless.
func (a *Announcement) Unannounce() {
	a.Peer().announced.add(-a.weight)
	a.weight = 0
}

// Peer returns the sender.
func (a *Announcement) Peer() *Peer { return a.message.peer }

// Message returns the message as the queue has it, with its tag and meta.
func (a *Announcement) Message() *Unexpected { return &a.message }

// IsMatched reports whether a receive has the message.
func (a *Announcement) IsMatched() bool {
	m := a.Peer().Matcher
	m.mu.Lock()
	defer m.Unlock()
	return a.recv != nil
}

// keptMeta is the meta that a buffer for the message holds before the payload.
func (a *Announcement) keptMeta() []byte {
	if a.Peer().Space != wire.Tags {
		return nil
	}
	return a.message.buf
}

// BufferCost returns the memory that NewBuffer takes.
func (a *Announcement) BufferCost() int {
	n := len(a.keptMeta()) + a.Size
	if n > maxPooled || a.Kept {
		return n
	}
	return sizepool.Capacity(n)
}

// NewBuffer returns a buffer of the library's, whose Payload is to be filled. It is safe
// from any goroutine.
func (a *Announcement) NewBuffer() *Unexpected {
	if a.Kept {
		return &Unexpected{Buffer: Buffer{buf: make([]byte, a.Size)}}
	}
	u := newUnexpected(len(a.keptMeta()) + a.Size)
	u.meta, u.framed = copy(u.buf, a.keptMeta()), a.message.framed
	return u
}

// Conclude ends the message with err, and deals with its receive. Whole has the message,
// if it arrived in a buffer of the library's. After a success, only a claim can still
// refer to a, and the result says whether one does.
func (a *Announcement) Conclude(whole *Unexpected, err error) (claimed bool) {
	p, u := a.Peer(), &a.message
	m := p.Matcher
	m.mu.Lock()
	defer m.Unlock()
	defer a.undefer()
	if a.gone = err; errors.Is(err, hwio.ErrWithdrawn) {
		a.gone = p.Host.Wrap(err)
	}
	if p.ended != nil && errors.Is(err, hwio.ErrPeerLost) {
		p.ended = err // the peer's last messages will not all come after all
	}
	p.held.Remove(&u.held)
	op, queued := a.recv, u.node.Queued()
	if err == nil && p.filling.Has(&a.filling) {
		p.overtake(u.node.Tag, a)
	}
	p.stopFilling(a)
	a.recv = nil
	m.queues.Remove(&u.node)
	if whole != nil {
		whole.node = u.node // with its place in the queue
		whole.address(p, u.node.Tag)
	}
	switch {
	case queued:
		if whole != nil {
			whole.reservation.Idle()
			m.queues.Restore(&whole.node)
		}
		a.undefer()
		p.refreshSubscriptions()
	case op == nil && whole != nil:
		if whole.Uncharge(); a.claimed {
			a.whole = whole
		}
	case op == nil:
	case op.sub != nil:
		op.sub.fetched(op, whole, err)
	case whole != nil && op.fetch != nil:
		op.fetch.whole = whole
		m.finish(op, u.Info(), nil)
	case whole != nil:
		m.fill(op, whole)
	case !op.outlives(err):
		m.finish(op, u.Info(), a.gone)
	case op.cause != nil:
		m.finish(op, Info{}, op.cause)
	default:
		op.announcement = nil
		m.Post(op)
	}
	return op == nil && a.claimed
}

// outlives reports whether op waits for another message, once the one that it had matched
// has ended with err. A worker's receive does not fail with one of its endpoints.
func (op *Recv) outlives(err error) bool {
	if op.servesAnyPeer() && (errors.Is(err, hwio.ErrPeerLost) || errors.Is(err, hwio.ErrClosed)) {
		return true
	}
	return op.mode != IntoClaimed && errors.Is(err, hwio.ErrWithdrawn)
}
