package failover

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tagwire/tagwire/internal/connect"
)

// deathPoll is how often, during an outage, to look for a local peer's process.
const deathPoll = 10 * time.Millisecond

// repair does what can be done for the lanes that lack a connection, or else
// ends the endpoint.
func (m *Manager) repair() {
	if err := m.hopeless(); err != nil {
		m.host.Lose(err)
		return
	}
	if m.session.Peer.PID > 0 && !m.mourning.running() && m.any(func(s laneState) bool { return s.cause != nil }) {
		m.after(&m.mourning, deathPoll, m.repair)
	}
	if !m.session.Dialled || m.peerEnded {
		return
	}
	survivor := m.survivor()
	for lane := range m.lanes {
		s := &m.lanes[lane]
		if s.route == nothing && !s.tunnelling && survivor >= 0 {
			m.openTunnel(lane, survivor)
		}
		if s.route != own && m.session.Resumer != nil {
			m.scheduleRedial(lane)
		}
	}
}

// survivor returns a lane that can carry others, or -1.
func (m *Manager) survivor() int {
	return slices.IndexFunc(m.lanes, func(s laneState) bool { return s.route == own && s.up })
}

func (m *Manager) any(f func(laneState) bool) bool { return slices.ContainsFunc(m.lanes, f) }

// hopeless returns why no failover can succeed, or nil. It waits for lane 0,
// which may have the peer's last frames.
func (m *Manager) hopeless() error {
	first := &m.lanes[0]
	switch {
	case first.route != nothing:
		return nil
	case m.peerEnded || m.session.PeerExited():
		return io.EOF
	case m.any(func(s laneState) bool { return s.route == own }):
		return nil
	case m.session.Resumer == nil:
		return fmt.Errorf("%w, and failover needs both sides to allow TCP", first.cause)
	case m.any(func(s laneState) bool { return !errors.Is(s.redial.err, connect.ErrGone) }):
		return nil
	}
	return first.redial.err
}

func (m *Manager) openTunnel(lane, survivor int) {
	s, host := &m.lanes[lane], m.lanes[survivor].journal
	s.tunnelling = true
	m.host.Run(survivor, func() {
		var t *tunnel
		if w := host.share(); w != nil {
			t = w.open(lane)
		}
		over := host.err != nil
		m.tell(func() {
			s.tunnelling = false
			switch {
			case t != nil && s.route == nothing:
				m.adopt(lane, t, borrowed)
			case t != nil:
				_ = t.Close() // a redial came first
			case !over && !m.stopped:
				m.repair()
			}
		})
	})
}
