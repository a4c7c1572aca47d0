package failover

import (
	"errors"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/journal"
)

// Message is what a manager's timers and dials send to its endpoint, for [Manager.OnMessage].
type Message interface{ message() }

type (
	// resumed brings a connection that the dialler has made for a lane.
	resumed struct {
		lane int
		conn hwio.Conn
	}
	// redialled ends an attempt to make one.
	redialled struct {
		lane    int
		attempt uint64
		conn    hwio.Conn
		err     error
	}
)

func (resumed) message()   {}
func (redialled) message() {}
func (expiry) message()    {}

func (r resumed) Undelivered() { _ = r.conn.Close() } // nothing was sent on it

func (r redialled) Undelivered() {
	if r.err == nil {
		_ = r.conn.Close() // the listener sees one more break
	}
}

// OnMessage handles one of the manager's own messages.
func (m *Manager) OnMessage(message Message) {
	switch msg := message.(type) {
	case resumed:
		m.adopt(msg.lane, msg.conn, own)
	case redialled:
		m.onRedialled(msg)
	case restored:
		m.onRestored(msg)
	case expiry:
		if msg.take() {
			m.onTimeout(msg.timeout, msg.lane)
		}
	}
}

func (m *Manager) onTimeout(t timeout, lane int) {
	switch r := &m.lanes[lane].redial; t {
	case windowOver:
		m.giveUp(lane)
	case redialDue:
		m.redial(lane)
	case redialHung:
		r.hung++
		r.cancel()
	case tokensOverdue:
		r.hung++
		m.cut(lane, errors.New("the new connection is silent"))
	case restoreDue:
		m.startRestore()
	case checkDue:
		m.check()
	case exitPollDue:
		m.repair()
	}
}

// OnEvent handles what a journal reports.
func (m *Manager) OnEvent(event journal.Event) {
	switch e := event.(type) {
	case journal.Down:
		if m.current(e.CarrierID) {
			m.onDown(e.Lane, e.Cause)
		}
	case journal.Up:
		if m.current(e.CarrierID) {
			m.onUp(e.Lane, e.Delivered, e.Replayed)
		}
	case journal.Probed:
		if m.current(e.CarrierID) {
			m.lanes[e.Lane].probes.record(e)
		}
	case journal.Active:
		m.watch()
	case journal.TunnelOpened:
		m.onTunnelOpened(e)
	case journal.TunnelAccepted:
		m.adopt(e.Lane, e.Tunnel, borrowed)
	case journal.PeerCut:
		m.onPeerCut(e.TakeLanes())
	case journal.PeerClosed:
		if m.peerEnded = true; !m.stopped {
			m.repair()
		}
	case journal.Greeted:
		m.onGreeted()
	case journal.Drained:
		m.closing.acknowledged = true
	}
}

// current reports whether a lane still has the carrier that an event is about.
func (m *Manager) current(id journal.CarrierID) bool {
	return !m.stopped && m.lanes[id.Lane].generation == id.Generation
}
