package match

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/proto"
)

// fetchAhead is how many bytes of large messages a subscription may be receiving when it
// starts another. Those that are slow do not count.
const fetchAhead = 4 << 20

// Subscription is the standing receive behind an Inbox or Messages: it receives into
// buffers of the library's. While a peer's large message is on its way it takes nothing
// else from that peer, which keeps each peer's order without letting one hold up another.
// The matcher's lock is held for every method but Settled and TakeBatch.
type Subscription struct {
	op   *Recv
	link fifo.Link[*Subscription]
	sink Sink

	fetching   []*Recv // each with a different peer
	behind     bool    // matching messages may be waiting in the queue
	wasFull    bool    // since the last Seek
	reportEnds bool
	ends       []*Peer // whose end is yet to be reported
	cause      error   // why it takes no more, once it does not
	over       bool

	runFrom *Peer // of the latest messages; nil once either has ended
	run     int   // how many

	unsettled atomic.Bool // see Settled
}

// Sink is where a subscription's messages go. It runs under the matcher's lock.
type Sink interface {
	// HasRoom reports whether one more message fits.
	HasRoom() bool
	// Push hands over a whole message, for which there is room.
	Push(tag uint64, from *Peer, b *Buffer)
	// PushEnd is Push for the notice that a peer will send no more.
	PushEnd(p *Peer, err error)
	// AwaitRoom arranges a Seek once there is room.
	AwaitRoom()
	// Close follows the last push.
	Close(err error)
}

// Open readies s for the matching messages of one peer, or of any. It takes none until Seek.
func (s *Subscription) Open(m *Matcher, from *Peer, match proto.Match, sink Sink, reportEnds bool) {
	s.op, s.sink, s.reportEnds, s.link.Item = m.NewRecv(from, match, Standing), sink, reportEnds, s
	s.op.standing, s.op.sub = s, s
	s.list().Push(&s.link)
	if from != nil {
		return
	}
	for link := m.peers.Front(); link != nil && reportEnds; link = link.Next() {
		if link.Item.ended != nil {
			s.noteEnd(link.Item)
		}
	}
}

// Settled reports, to any goroutine, that nothing has to be delivered ahead of what is in
// the queue: no large message, no peer's end, and no error.
func (s *Subscription) Settled() bool { return !s.unsettled.Load() }

// Behind reports whether matching messages may be waiting for room.
func (s *Subscription) Behind() bool { return s.behind }

// Over returns why the sink was closed, or nil if it has not been.
func (s *Subscription) Over() error {
	if s.over {
		return s.cause
	}
	return nil
}

func (s *Subscription) list() *fifo.Queue[*Subscription] {
	if s.op.from != nil {
		return &s.op.from.subs
	}
	return &s.op.matcher.subs
}

func (s *Subscription) noteEnd(p *Peer) {
	if s.reportEnds {
		s.ends = append(s.ends, p)
		p.endNotices++
		s.unsettled.Store(true)
	}
}

func (s *Subscription) waiting(from *Peer) *Unexpected {
	return s.op.matcher.Find(from, s.op.node.Match)
}

func (s *Subscription) offer(u *Unexpected) bool {
	if s.canTake(u) && (!s.behind || s.waiting(u.peer) == nil) {
		return s.take(u)
	}
	s.behind = true
	return false
}

// keepsUp reports whether the next message can be pushed with nothing else to see to.
func (s *Subscription) keepsUp() bool {
	return !s.behind && s.cause == nil && len(s.fetching) == 0 && len(s.ends) == 0 && s.sink.HasRoom()
}

// HasRoom reports whether s can take a message. It remembers a refusal, since a reader may
// make room at any moment, and whatever was skipped for the lack of it must be sought again.
func (s *Subscription) HasRoom() bool {
	room := s.cause == nil && s.sink.HasRoom()
	s.wasFull = s.wasFull || !room
	return room
}

func (s *Subscription) canTake(u *Unexpected) bool {
	return s.HasRoom() && !s.fetches(u.peer) && (u.announcement == nil || u.announcement.buffered || s.mayFetch())
}

func (s *Subscription) fetches(p *Peer) bool {
	return slices.ContainsFunc(s.fetching, func(op *Recv) bool { return op.from == p })
}

// mayFetch reports whether another large message may start. Each slow one lets one more
// start, so that even many stopped peers are soon passed.
func (s *Subscription) mayFetch() bool {
	var bytes, surplus int
	for _, op := range s.fetching {
		if op.announcement.slow {
			surplus--
		} else {
			bytes, surplus = bytes+op.announcement.Size, surplus+1
		}
	}
	return bytes < fetchAhead || surplus <= 0
}

func (s *Subscription) take(u *Unexpected) bool {
	m := s.op.matcher
	if u.Info().Len > m.MaxMessage {
		if s.op.from == nil {
			m.refuseOversized(u)
			return true
		}
		s.cause = u.peer.Wrap(fmt.Errorf("%w; receive it into a buffer of your own", m.tooLargeError(u)))
		return false
	}
	if u.announcement == nil {
		m.Take(u)
		s.push(u.Tag(), u.peer, &u.Buffer)
		return true
	}
	op := m.NewRecv(u.peer, proto.Any(), IntoBuffer)
	op.sub = s
	s.fetching = append(s.fetching, op)
	return m.give(op, u)
}

// fetched ends the receive of an announced message, which is in whole unless it failed.
func (s *Subscription) fetched(op *Recv, whole *Unexpected, err error) {
	m, p := op.matcher, op.from
	s.fetching = slices.DeleteFunc(s.fetching, func(f *Recv) bool { return f == op })
	m.recycle(op)

	switch {
	case err == nil && s.sink.HasRoom():
		whole.Uncharge()
		s.push(whole.Tag(), p, &whole.Buffer)
	case err == nil && m.ClosedFor(p) == nil:
		whole.reservation.Idle()
		m.offer(whole)
	case err == nil:
		whole.Uncharge()
	case s.op.from != nil && s.cause == nil && !errors.Is(err, hwio.ErrWithdrawn) && !errors.Is(err, hwio.ErrPeerLost):
		s.cause = err // a loss is reported later, after what had arrived
	}
	s.Seek()
}

// Renew is Seek from the place of a receive that is posted now.
func (s *Subscription) Renew() {
	queues := &s.op.matcher.queues
	queues.Unpost(&s.op.node)
	queues.NumberPosted(&s.op.node)
	s.Seek()
}

// Seek takes what it can from the queue.
func (s *Subscription) Seek() {
	s.wasFull = false
	for !s.over && s.HasRoom() {
		u := s.next()
		if u == nil || !s.take(u) {
			break
		}
	}
	if !s.over {
		s.behind = s.waiting(s.op.from) != nil
		s.resume()
	}
}

// next returns a message that can be taken now, or nil.
func (s *Subscription) next() *Unexpected {
	u := s.waiting(s.op.from)
	if u == nil || s.canTake(u) {
		return u
	}
	if s.op.from != nil {
		return nil
	}
	return s.op.matcher.nextInTurn(s.op.node.Match, s.canTake)
}

// finished reports whether s has had all that it will get from p.
func (s *Subscription) finished(p *Peer) bool {
	return p.ended != nil && !s.fetches(p) && s.waiting(p) == nil
}

// resume puts s in the queue, or takes it out, or ends it.
func (s *Subscription) resume() {
	m, op := s.op.matcher, s.op
	if len(s.ends) > 0 {
		s.ends = slices.DeleteFunc(s.ends, func(p *Peer) bool {
			due := s.HasRoom() && s.finished(p)
			if due {
				s.sink.PushEnd(p, p.ended)
				p.dropEndNotice()
			}
			return due
		})
	}
	if s.runFrom != nil && !m.isOpen(s.runFrom) {
		s.runFrom, s.run = nil, 0
	}
	if s.cause == nil {
		s.cause = m.ClosedFor(op.from)
	}
	if s.cause == nil && op.from != nil && s.finished(op.from) {
		s.cause = op.from.ended
	}
	if unsettled := s.cause != nil || len(s.fetching) > 0 || len(s.ends) > 0; unsettled != s.unsettled.Load() {
		s.unsettled.Store(unsettled)
	}
	switch backlog := s.behind || len(s.ends) > 0; {
	case s.cause != nil:
		m.queues.Unpost(&op.node)
		if len(s.fetching) == 0 {
			s.finish()
		}
	case backlog && s.wasFull:
		s.behind = true
		m.queues.Unpost(&op.node)
		s.sink.AwaitRoom()
	case !op.node.Queued():
		m.repost(op)
	}
}

// Cancel is Stop for the error of a context.
func (s *Subscription) Cancel(cause error) {
	s.Stop(s.op.matcher.explain(s.op.from, s.op.node.Match, cause))
}

// Stop ends s, unless it is over. The messages that it was fetching go back to the queue.
func (s *Subscription) Stop(cause error) {
	if s.cause == nil {
		s.cause = cause
	}
	s.GiveBack()
}

// GiveBack returns the messages that s is fetching to the queue, where they go on arriving.
// Its sink has no room, or it takes no more.
func (s *Subscription) GiveBack() {
	if s.over {
		return
	}
	m, fetching := s.op.matcher, s.fetching
	m.queues.Unpost(&s.op.node)
	s.fetching = nil
	for _, op := range fetching {
		m.detach(op, true)
		m.recycle(op)
	}
	s.resume()
}

// Reset readies s, which is over, for another Open.
func (s *Subscription) Reset() {
	s.op.matcher.recycle(s.op)
	*s = Subscription{}
}

func (s *Subscription) finish() {
	s.over, s.runFrom, s.run = true, nil, 0
	s.list().Remove(&s.link)
	for _, p := range s.ends {
		p.dropEndNotice()
	}
	s.ends = nil
	if p := s.op.from; p != nil {
		p.forgetIfEmpty()
	}
	s.sink.Close(s.cause)
}

// refreshAll has each subscription of a list look at the queue again.
func refreshAll(subs *fifo.Queue[*Subscription]) {
	if subs.Len() > 0 {
		for _, s := range subs.Items() {
			s.Seek()
		}
	}
}
