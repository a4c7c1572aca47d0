package failover

import "github.com/tagwire/tagwire/internal/journal"

// A dial can be given up after the listener's half of the handshake has ended, and
// then nobody will redial. So the listener waits out a break only once it has heard
// from the dialler's endpoint, and a dial returns only once it knows that:
//
//   - the dialler greets on lane 0, and the listener answers;
//   - if a cut takes either greeting, a lane that is resumed does as well.

// Confirmed returns a channel that is closed once the listener will wait out a break.
// It is safe from any goroutine.
func (m *Manager) Confirmed() <-chan struct{} { return m.confirmed }

func (m *Manager) confirm() {
	if m.tentative {
		m.tentative = false
		close(m.confirmed)
	}
}

func (m *Manager) onGreeted() {
	if m.confirm(); !m.session.Dialled {
		m.host.Command(0, journal.Greet{})
	}
}
