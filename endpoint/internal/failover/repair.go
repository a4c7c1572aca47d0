package failover

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tagwire/tagwire/internal/journal"

	"github.com/tagwire/tagwire/internal/connect"
)

// exitPoll is how often, during an outage, to look for a local peer's process.
const exitPoll = 10 * time.Millisecond

// repair does what can be done for the lanes that lack a connection, or else
// ends the endpoint.
func (m *Manager) repair() {
	if err := m.hopeless(); err != nil {
		m.host.Lose(err)
		return
	}
	if m.session.Peer.PID > 0 && !m.exitTimer.running() && m.any(func(s laneState) bool { return s.cause != nil }) {
		m.after(&m.exitTimer, exitPoll, exitPollDue, 0)
	}
	if !m.session.Dialled || m.peerEnded || m.leaving {
		return
	}
	survivor := m.survivor()
	for lane := range m.lanes {
		s := &m.lanes[lane]
		if s.route == nothing && !s.tunnelling && survivor >= 0 {
			s.tunnelling, m.lanes[survivor].displaced = true, true // a shared connection has no RDMA
			m.host.Command(survivor, journal.OpenTunnel{Lane: lane})
		}
		if s.route != own && m.session.Resumer != nil {
			m.scheduleRedial(lane)
		}
	}
	m.scheduleRestore()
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
	case m.any(func(s laneState) bool { return errors.Is(s.redial.err, connect.ErrForgotten) }):
		return connect.ErrForgotten
	case m.peerEnded || m.session.PeerExited():
		return io.EOF
	case m.tentative && !m.session.Dialled:
		return fmt.Errorf("%w, before the dial had returned", first.cause)
	case m.any(func(s laneState) bool { return s.route == own }):
		return nil
	case m.leaving:
		return first.cause
	case m.session.Resumer == nil:
		return fmt.Errorf("%w, and failover needs both sides to allow TCP", first.cause)
	case m.any(func(s laneState) bool { return !s.foundGone() }):
		return nil
	}
	return first.redial.err
}

func (m *Manager) onTunnelOpened(e journal.TunnelOpened) {
	s := &m.lanes[e.Lane]
	s.tunnelling = false
	switch {
	case e.Tunnel != nil && s.route == nothing:
		m.adopt(e.Lane, e.Tunnel, borrowed)
	case e.Tunnel != nil:
		_ = e.Tunnel.Close() // a redial came first
	case !e.HostEnded && !m.stopped:
		m.repair()
	}
}
