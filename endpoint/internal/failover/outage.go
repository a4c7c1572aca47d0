package failover

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/tagwire/tagwire/internal/journal"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto/wire"
)

// route is what carries a lane.
type route uint8

const (
	own      route = iota // a connection, which other lanes can share
	borrowed              // a tunnel
	nothing
)

// laneState is what the manager knows of a lane. Reports from the journal lag
// behind, so each names the generation of the carrier that it is about.
type laneState struct {
	journal    *journal.Journal
	generation uint64
	route      route
	up         bool // tokens have been exchanged on the carrier

	displaced bool // it lacks a connection of its first transport, or has shared it
	returning bool // its carrier is one, on which tokens are yet to be exchanged

	cutFor error // why this side has told the lane to give up its carrier, if it has
	cause  error // of the outage, while there is one
	since  time.Duration
	window timer
	replay replay

	tunnelling bool // a host lane is opening a tunnel
	redial     redial
	probes     probeCounts
}

// replay is a lane's latest. One that starts where the last did has got nowhere.
type replay struct {
	first uint64        // the number of its first frame, from 1; 0 if it had none
	since time.Duration // when one first started there
}

// adopt gives a lane a new carrier.
func (m *Manager) adopt(lane int, carrier hwio.Conn, r route) {
	if m.stopped || lane >= len(m.lanes) {
		_ = carrier.Close() // nothing was sent on it
		if !m.stopped {
			m.host.Lose(wire.Violation("lane %d of %d was resumed", lane, len(m.lanes)))
		}
		return
	}
	if !m.session.Dialled {
		m.confirm()
	}
	s := &m.lanes[lane]
	if s.route == own {
		// The peer's answer to a cut can come before the lane's own report of it.
		m.beginOutage(lane, cmp.Or(s.cutFor, errors.New("the peer replaced the connection")))
	}
	s.cutFor = nil
	m.host.Displaced(lane, new(carrier.Caps()))
	s.generation++
	s.displaced, s.returning = true, false
	s.route, s.up, s.probes = r, false, probeCounts{}
	m.host.Command(lane, journal.Resume{Carrier: carrier, Generation: s.generation})
}

func (m *Manager) onDown(lane int, cause error) {
	s := &m.lanes[lane]
	if s.up {
		s.redial.restart()
	} else if s.route == own {
		s.redial.timer.stop()
		// The dialler may not know that this connection displaced its tunnel.
		m.reportCut(lane, m.survivor())
	}
	s.route, s.up, s.displaced = nothing, false, true
	m.host.Displaced(lane, nil)
	m.beginOutage(lane, cause)
	m.repair()
}

func (m *Manager) beginOutage(lane int, cause error) {
	s := &m.lanes[lane]
	if s.cause != nil {
		return
	}
	s.cause, s.since = cause, m.ref.Now()
	m.log.Debug("lane broken", "lane", lane, "error", cause)
	m.after(&s.window, m.session.FailoverWindow, windowOver, lane)
}

// giveUp ends the endpoint, whose lane has been down for the whole window.
func (m *Manager) giveUp(lane int) {
	s := &m.lanes[lane]
	text := fmt.Sprintf("lane %d broke (%v) and was not resumed within %v", lane, s.cause, m.session.FailoverWindow)
	if s.redial.err != nil {
		text += ": " + s.redial.err.Error()
	}
	m.host.Lose(errors.New(text))
}

// onUp follows an exchange of tokens, which showed that the peer has the first delivered frames.
func (m *Manager) onUp(lane int, delivered uint64, replayed int) {
	s := &m.lanes[lane]
	switch window := m.session.FailoverWindow; {
	case replayed == 0:
		s.replay = replay{}
	case s.replay.first != delivered+1:
		s.replay = replay{delivered + 1, m.ref.Now()}
	case m.ref.Now()-s.replay.since >= window: // the path passes tokens, and not this frame
		m.host.Lose(fmt.Errorf("lane %d keeps breaking, and has delivered nothing for %v", lane, window))
		return
	}
	s.up = true
	m.confirm()
	m.Replayed += uint64(replayed)
	carrier := "a surviving lane"
	if s.route == own {
		carrier = "a new connection"
		s.redial.restart()
	}
	switch {
	case s.returning:
		m.log.Info("lane restored", "lane", lane, "over", s.journal.Caps().Transport)
	case s.cause == nil:
		m.log.Info("lane restored", "lane", lane, "over", carrier)
	default:
		m.Failovers++
		m.log.Warn("failed over", "lane", lane, "cause", s.cause, "to", carrier, "after", m.ref.Now()-s.since, "replayed", replayed)
	}
	s.cause, s.returning = nil, false
	s.window.stop()
	m.repair()
}
