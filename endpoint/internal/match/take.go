package match

import (
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// Every receive first takes what has arrived, with no need of a Recv: from the queue, or
// else in place from the head of a ring. Only one that finds nothing there, or something
// unusual, is posted.

// Destination says whose buffer a message goes to.
type Destination bool

// The destinations.
const (
	ToCaller  Destination = false
	ToLibrary Destination = true
)

// Scope is where receives look: at one peer's messages, or at any peer's.
type Scope struct {
	Matcher *Matcher
	From    *Peer // nil means any peer
}

// TakeNow receives a whole message that has arrived, or with spin, one that is about to.
// The result's From is nil if there is none. Buf is host memory. A message for the library's
// buffer comes with that buffer. The caller holds no turn.
func (s *Scope) TakeNow(match proto.Match, buf []byte, to Destination, spin bool) (info Info, b *Buffer) {
	m, p, limit := s.Matcher, s.From, len(buf)
	if to == ToLibrary {
		limit = m.MaxMessage
	}
	if p == nil {
		p = m.preferred.Load()
	}
	if p == nil || !p.inPlace.usable.Load() || !p.inPlace.cq.Enter() {
		m.mu.Lock()
		queued, _ := m.findPastArriving(s.From, match, to)
		info, b = m.takeQueued(queued, buf, limit, to)
		m.Unlock()
		return info, b
	}

	ring := &p.inPlace
	if ring.looks.Skipping() && ring.skipsLook(spin) {
		ring.cq.Leave()
		return Info{}, nil
	}
	for spins := 0; !ring.stopped; spins = ringSpins {
		tag, payload := ring.lane.PeekMessage(spins)
		fits := payload != nil && match.Matches(tag) && len(payload) <= min(limit, wire.MaxEager)
		if !m.empty.Load() {
			var overtakes bool
			if info, b, overtakes = s.takeQueuedFirst(p, tag, match, buf, limit, to); overtakes {
				ring.unpolled += min(wire.CreditFor(info.Len), maxMessageWork)
				ring.pollIfDue()
				break
			}
		}
		if fits {
			if to == ToLibrary {
				b = NewBuffer(payload)
			} else {
				copy(buf, payload)
			}
			info = Info{tag, len(payload), p}
			ring.unpolled += min(ring.skip(len(payload)), maxMessageWork)
			if ring.unsettled >= SettleAfter {
				p.settleAndPoll()
			} else if ring.unpolled >= pollAfter { // the test keeps a call off the usual path
				ring.pollIfDue()
			}
		}
		if payload != nil || spins > 0 || !spin || !ring.cq.Solo() {
			break
		}
	}
	took := info.From != nil
	ring.noteLook(took)
	if !took && s.From == nil {
		m.preferred.CompareAndSwap(p, nil) // or a quiet peer would keep the place for good
	}
	ring.cq.Leave()
	return info, b
}

// takeQueuedFirst takes the lock, and gives the queues their precedence over p's next
// message, which has that tag. Overtakes says that to take it in place would pass
// something by.
func (s *Scope) takeQueuedFirst(p *Peer, tag uint64, match proto.Match, buf []byte, limit int, to Destination) (info Info, b *Buffer, overtakes bool) {
	m := s.Matcher
	m.mu.Lock()
	defer m.Unlock()
	queued, passed := m.findPastArriving(s.From, match, to)
	if passed {
		p.inPlace.unpolled += passWork
	}
	if queued != nil {
		info, b = m.takeQueued(queued, buf, limit, to)
		return info, b, true
	}
	return Info{}, nil, !m.mayTakeInPlace(p, tag) || passed && m.Find(p, match) != nil
}

// mayTakeInPlace reports whether nothing that is posted or under way comes before a new
// receive, for p's next message. It also notes when the queues have emptied.
func (m *Matcher) mayTakeInPlace(p *Peer, tag uint64) bool {
	if m.closed == nil && m.filling == 0 && m.queues.Empty() {
		m.empty.Store(true)
	}
	return m.isOpen(p) && p.filling.Len() == 0 && m.queues.FindPosted(&p.lists, tag) == nil
}

// takeQueued is TakeNow for the message that the queue has, if any.
func (m *Matcher) takeQueued(u *Unexpected, buf []byte, limit int, to Destination) (Info, *Buffer) {
	if u == nil || u.announcement != nil || len(u.Payload()) > limit || m.ClosedFor(u.peer) != nil {
		return Info{}, nil
	}
	info := u.Info()
	if m.Take(u); to == ToLibrary {
		return info, &u.Buffer
	}
	copy(buf, u.Payload())
	u.Recycle()
	return info, nil
}

// settleAndPoll needs the turn, and takes the lock.
func (p *Peer) settleAndPoll() {
	p.Matcher.mu.Lock()
	err := p.settle()
	p.Matcher.Unlock()
	p.inPlace.lane.KeepPolling()
	if err != nil {
		p.Host.Violated(err)
	}
	p.inPlace.pollIfDue()
}

// settle brings the window up to date, and ends the peer's round as the preferred one. It
// needs the turn too.
func (p *Peer) settle() error {
	credit := p.inPlace.unsettled
	if credit == 0 {
		return nil
	}
	p.inPlace.unsettled = 0
	p.Matcher.rounds++
	p.lastRound = p.Matcher.rounds
	if err := p.window.Charge(credit); err != nil {
		return err
	}
	p.consume(credit)
	return nil
}

// prefer has the worker's receives read the ring of a peer that has just had a message, if
// it has waited longer for that than the present one.
func (m *Matcher) prefer(p *Peer) {
	if now := m.preferred.Load(); now != p && p.accepted && (now == nil || p.lastRound <= now.lastRound) {
		m.preferred.Store(p)
	}
}
