package match

import (
	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/internal/backoff"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// maxTryPolls bounds the polls of one Try, each of which may bring only one message.
const maxTryPolls = 256

// Try polls group, and passes the oldest matching message, if there is one, to found,
// under the lock.
func (s *Scope) Try(group *actors.Group, match proto.Match, found func(*Unexpected)) error {
	group.Attend()
	m := s.Matcher
	if m.probedInPlace.Load() {
		group.PollAll() // the message that a probe has reported may still be in its ring
	} else {
		group.Poll()
	}
	m.mu.Lock()
	u := m.Find(s.From, match)
	for polls := 1; u == nil && m.pollCut && polls < maxTryPolls; polls++ {
		m.pollCut = false
		m.Unlock()
		group.Poll()
		m.mu.Lock()
		u = m.Find(s.From, match)
	}
	defer m.Unlock()
	if err := m.ClosedFor(s.From); err != nil {
		return err
	}
	if u != nil {
		found(u)
		return nil
	}
	m.Want(s.From)
	if s.From != nil {
		return s.From.ended
	}
	return nil
}

// TryProbe is Try for a caller that only asks what is there. The result's From is nil if
// nothing is. A message at the head of a ring stays there, for its receive to take in place.
func (s *Scope) TryProbe(group *actors.Group, match proto.Match) (info Info, err error) {
	if p := s.From; p != nil && p.inPlace.usable.Load() && p.inPlace.cq.Enter() {
		group.Attend()
		info, answered := p.probeInPlace(match)
		if p.inPlace.cq.Leave(); answered {
			return info, nil
		}
	}
	err = s.Try(group, match, func(u *Unexpected) { info = u.Info() })
	return info, err
}

// probeInPlace needs the turn, and may take the lock.
func (p *Peer) probeInPlace(match proto.Match) (info Info, answered bool) {
	m, ring := p.Matcher, &p.inPlace
	if ring.stopped {
		return Info{}, false
	}
	ring.lane.KeepPolling()
	if ring.pollDue(probeWork) {
		return Info{}, false
	}
	tag, payload := ring.lane.PeekMessage(0)
	if !m.empty.Load() {
		m.mu.Lock()
		defer m.Unlock()
		if u := m.Find(p, match); u != nil && m.ClosedFor(p) == nil {
			return u.Info(), true
		}
		if m.starved.Len() > 0 || !m.mayTakeInPlace(p, tag) {
			return Info{}, false
		}
	}
	if payload != nil && match.Matches(tag) && len(payload) <= wire.MaxEager {
		if !m.probedInPlace.Load() {
			m.probedInPlace.Store(true)
		}
		ring.looks = backoff.Skipper{} // its receive is about to come
		return Info{tag, len(payload), p}, true
	}
	return Info{}, payload == nil && ring.lane.Drained()
}
