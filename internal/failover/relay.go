package failover

import (
	"errors"

	"github.com/tagwire/tagwire/hwio"
)

// relay is a Manager as its journals see it. It takes what they report from
// their lanes' turns to the endpoint's.
type relay Manager

// report runs f for the carrier that j has now, unless it has been replaced by then.
func (m *Manager) report(j *Journal, f func()) {
	generation := j.generation
	m.tell(func() {
		if !m.stopped && m.lanes[j.lane].generation == generation {
			f()
		}
	})
}

func (r *relay) down(j *Journal, cause error) {
	m := (*Manager)(r)
	m.report(j, func() { m.onDown(j.lane, cause) })
}

func (r *relay) up(j *Journal, replayed int) {
	m, delivered := (*Manager)(r), j.out.acked
	m.report(j, func() { m.onUp(j.lane, delivered, replayed) })
}

func (r *relay) active() {
	m := (*Manager)(r)
	m.tell(m.watch)
}

func (r *relay) tunnelled(lane int, tunnel hwio.Conn) {
	m := (*Manager)(r)
	m.tell(func() { m.adopt(lane, tunnel, borrowed) })
}

func (r *relay) peerCut(j *Journal) {
	m := (*Manager)(r)
	m.tell(func() {
		cuts := j.cuts.Swap(0)
		for lane := range m.lanes {
			if s := &m.lanes[lane]; cuts&(1<<lane) != 0 && (s.up || s.route == borrowed) && !m.stopped {
				m.cut(lane, errors.New("the peer gave it up"))
			}
		}
	})
}

func (r *relay) peerClosed() {
	m := (*Manager)(r)
	m.tell(func() {
		if m.peerEnded = true; !m.stopped {
			m.repair()
		}
	})
}

func (r *relay) drained() {
	m := (*Manager)(r)
	m.tell(func() { m.farewell.acknowledged = true })
}
