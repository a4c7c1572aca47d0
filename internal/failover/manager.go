package failover

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/connect"
	"github.com/tagwire/tagwire/internal/turn"
	"github.com/tagwire/tagwire/internal/wire"
)

// deathPoll is how often, during an outage, to look for a local peer's process.
const deathPoll = 10 * time.Millisecond

// Host is the endpoint, as its manager sees it.
type Host interface {
	// Run runs task under the turn of a lane, even one that has stopped.
	Run(lane int, task func())
	// Displaced says that a lane no longer has its first connection. Caps, if not
	// nil, describes the one that it has now.
	Displaced(lane int, caps *hwio.Caps)
	// Lose ends the endpoint.
	Lose(cause error)
}

// Manager finds carriers for the journals of one endpoint. It belongs to the
// endpoint's turn. Its messages, which the endpoint must open, are [Note]s.
type Manager struct {
	// These never change.
	host        Host
	ref         *turn.Ref
	session     *connect.Session
	log         *slog.Logger
	checkPeriod time.Duration

	lanes      []laneState
	watching   timer
	mourning   timer // see deathPoll
	isDrained  bool
	isDraining bool
	peerEnded  bool
	stopped    bool

	// Failovers counts outages that ended, and Replayed the frames sent again.
	Failovers, Replayed uint64
}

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
	journal    *Journal
	generation uint64
	route      route
	up         bool // tokens have been exchanged on the carrier

	cause  error // of the outage, while there is one
	since  time.Duration
	window timer

	tunnelling bool // a host lane is opening a tunnel
	redial     redial
	pulse      pulse
}

// Note is a message to a manager.
type Note func()

// Open runs under the endpoint's turn.
func (n Note) Open() { n() }

// Undelivered lets a manager that has stopped close what the note brings.
func (n Note) Undelivered() { n() }

// NewManager takes over the session's connections. The endpoint's actor is at ref.
func NewManager(host Host, ref *turn.Ref, session *connect.Session, peerTimeout time.Duration, log *slog.Logger) *Manager {
	m := &Manager{
		host: host, ref: ref, session: session, log: log, lanes: make([]laneState, len(session.Conns)),
		checkPeriod: min(max(peerTimeout/checksPerTimeout, minCheckPeriod), maxCheckPeriod),
	}
	limit := maxPayload // any lane may come to carry any other
	for _, conn := range session.Conns {
		limit = min(limit, conn.Caps().MaxPayload)
	}
	for i, conn := range session.Conns {
		j := NewJournal(conn, session.LaneSecret(i), session.Dialled)
		j.lane, j.observer, j.caps.MaxPayload, j.watch.on = i, (*relay)(m), limit, len(m.lanes) == 1
		m.lanes[i] = laneState{journal: j, up: true}
	}
	return m
}

// Journal returns the connection for a lane.
func (m *Manager) Journal(lane int) *Journal { return m.lanes[lane].journal }

// Start follows the start of the lanes.
func (m *Manager) Start() {
	if r := m.session.Resumer; r != nil && !m.session.Dialled {
		r.OnResume(func(conn hwio.Conn, lane int) { m.tell(func() { m.adopt(lane, conn, own) }) })
	}
}

// Stop follows the endpoint's end.
func (m *Manager) Stop() {
	m.stopped = true
	m.watching.stop()
	m.mourning.stop()
	for i := range m.lanes {
		m.lanes[i].window.stop()
		m.lanes[i].redial.stop()
	}
}

// Drained reports whether the peer has acknowledged the last frame that the
// endpoint had sent at the first call. A note comes when it has.
func (m *Manager) Drained() bool {
	if !m.isDraining && !m.stopped {
		m.isDraining = true
		m.host.Run(0, m.lanes[0].journal.drain)
	}
	return m.isDrained
}

func (m *Manager) tell(f func()) { m.ref.Tell(Note(f)) }

// adopt gives a lane a new carrier.
func (m *Manager) adopt(lane int, carrier hwio.Conn, r route) {
	if m.stopped || lane >= len(m.lanes) {
		_ = carrier.Close() // nothing was sent on it
		if !m.stopped {
			m.host.Lose(wire.Violation("lane %d of %d was resumed", lane, len(m.lanes)))
		}
		return
	}
	s := &m.lanes[lane]
	if s.route == own {
		m.beginOutage(lane, errors.New("the peer replaced the connection"))
	}
	m.host.Displaced(lane, new(carrier.Caps()))
	s.generation++
	s.route, s.up, s.pulse = r, false, pulse{}
	j, generation := s.journal, s.generation
	m.host.Run(lane, func() { j.resume(carrier, generation) })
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
	s.route, s.up = nothing, false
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
	window := m.session.FailoverWindow
	m.after(&s.window, window, func() {
		text := fmt.Sprintf("lane %d broke (%v) and was not resumed within %v", lane, cause, window)
		if s.redial.err != nil {
			text += ": " + s.redial.err.Error()
		}
		m.host.Lose(errors.New(text))
	})
}

func (m *Manager) onUp(lane, replayed int) {
	s := &m.lanes[lane]
	s.up = true
	m.Replayed += uint64(replayed)
	carrier := "a surviving lane"
	if s.route == own {
		carrier = "a new connection"
		s.redial.restart()
	}
	if s.cause == nil {
		m.log.Info("lane restored", "lane", lane, "over", carrier)
	} else {
		m.Failovers++
		m.log.Warn("failed over", "lane", lane, "cause", s.cause, "to", carrier, "after", m.ref.Now()-s.since, "replayed", replayed)
	}
	s.cause = nil
	s.window.stop()
	m.repair()
}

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
