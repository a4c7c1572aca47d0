package failover

import (
	"errors"
	"time"

	"github.com/tagwire/tagwire/internal/journal"

	"github.com/tagwire/tagwire/internal/connect"
)

// refusalGrace is how long a port must refuse redials before a dialler whose
// goodbye is not acknowledged takes the listener for gone. A proxy may be restarting.
const refusalGrace = time.Second

// With a goodbye each way, an endpoint has all that it needs. It stays only in case
// a cut took something that its peer still waits for. Whatever is said last can be
// lost, so the last to wait is the dialler, which can redial to ask:
//
//   - the listener ends once its goodbye is acknowledged;
//   - the dialler ends once it hears that the listener has, or finds it gone.
type closeHandshake struct {
	begun        bool
	acknowledged bool // the peer has all that was sent before it began
}

// MayEnd follows a goodbye each way, and reports whether the peer needs no more of
// this side. An event comes whenever that may have changed.
func (m *Manager) MayEnd() bool {
	if !m.closing.begun && !m.stopped {
		m.closing.begun = true
		m.host.Command(0, journal.Drain{})
	}
	switch {
	case m.peerEnded:
		return true
	case !m.session.Dialled || m.session.Resumer == nil:
		return m.closing.acknowledged
	}
	return !m.any(m.mayReachPeer)
}

// Leave tells the peer that this side is ending without a goodbye, and reports whether
// it could yet hear. If so, the endpoint is lost when the peer hangs up.
func (m *Manager) Leave() bool {
	m.leaving = true
	for lane := range m.lanes {
		m.host.Command(lane, journal.Leave{})
	}
	return !m.peerEnded && m.any(func(s laneState) bool { return s.route != nothing })
}

func (m *Manager) mayReachPeer(s laneState) bool {
	switch {
	case s.route != nothing:
		return true
	case errors.Is(s.redial.err, connect.ErrNoListener):
		return !m.closing.acknowledged && m.ref.Now()-s.redial.refusedSince < refusalGrace
	case s.redial.err != nil && m.closing.acknowledged: // a dead link would never say
		return !m.any(laneState.foundGone)
	}
	return !s.foundGone()
}

func (s laneState) foundGone() bool { return errors.Is(s.redial.err, connect.ErrGone) }
