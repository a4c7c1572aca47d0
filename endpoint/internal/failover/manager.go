package failover

import (
	"log/slog"
	"time"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/connect"
	"github.com/tagwire/tagwire/internal/journal"
)

// Host is the endpoint, as its manager sees it.
type Host interface {
	// Command passes c to the journal of a lane, even one that has stopped.
	Command(lane int, c journal.Command)
	// Displaced says that a lane no longer has its first connection. Caps, if not
	// nil, describes the one that it has now.
	Displaced(lane int, caps *hwio.Caps)
	// Restored follows Displaced, if the connection is of the lane's first transport.
	Restored(r connect.Restored)
	// Lose ends the endpoint.
	Lose(cause error)
}

// Manager finds carriers for the journals of one endpoint. It belongs to the
// endpoint's turn. The endpoint passes on to it each [Message] and journal.Event.
type Manager struct {
	// These never change.
	host        Host
	ref         *actors.Ref
	session     *connect.Session
	log         *slog.Logger
	checkPeriod time.Duration
	confirmed   chan struct{} // closed unless tentative

	lanes     []laneState
	watching  timer
	exitTimer timer // see exitPoll
	restore   restore
	closing   closeHandshake
	tentative bool // see greet.go
	peerEnded bool
	leaving   bool // see Leave
	stopped   bool

	// Failovers counts outages that ended, and Replayed the frames sent again.
	Failovers, Replayed uint64
}

// NewManager takes over the session's connections. The endpoint's actor is at ref.
func NewManager(host Host, ref *actors.Ref, session *connect.Session, peerTimeout time.Duration, log *slog.Logger) *Manager {
	m := &Manager{
		host: host, ref: ref, session: session, log: log, lanes: make([]laneState, len(session.Conns)),
		checkPeriod: min(max(peerTimeout/checksPerTimeout, minCheckPeriod), maxCheckPeriod),
		confirmed:   make(chan struct{}), tentative: true,
	}
	if !session.Tentative {
		m.confirm()
	}
	limit := journal.MaxPayload // any lane may come to carry any other
	for _, conn := range session.Conns {
		limit = min(limit, conn.Caps().MaxPayload)
	}
	for i, conn := range session.Conns {
		j := journal.New(conn, session.LaneSecret(i), session.Dialled)
		j.Manage(i, len(m.lanes), limit, func(e journal.Event) { ref.Tell(e) })
		m.lanes[i] = laneState{journal: j, up: true}
	}
	return m
}

// Journal returns the connection for a lane.
func (m *Manager) Journal(lane int) *journal.Journal { return m.lanes[lane].journal }

// Start follows the start of the lanes.
func (m *Manager) Start() {
	if m.tentative && m.session.Dialled {
		m.host.Command(0, journal.Greet{})
	}
	if r := m.session.Restorer; r != nil && !m.session.Dialled {
		r.OnRestore(func(r connect.Restored) { m.ref.Tell(restored{Restored: r}) })
	}
	if r := m.session.Resumer; r != nil && !m.session.Dialled {
		r.OnResume(func(conn hwio.Conn, lane int) { m.ref.Tell(resumed{lane, conn}) })
	}
}

// Stop follows the endpoint's end.
func (m *Manager) Stop() {
	m.stopped = true
	m.watching.stop()
	m.exitTimer.stop()
	m.restore.stop()
	for i := range m.lanes {
		m.lanes[i].window.stop()
		m.lanes[i].redial.stop()
	}
}
