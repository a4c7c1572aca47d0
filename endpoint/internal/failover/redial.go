package failover

import (
	"errors"
	"time"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/backoff"
	"github.com/tagwire/tagwire/internal/connect"
)

const (
	// The first redial is at once. Pauses then double, up to
	// urgentPause while the lane is down, and calmPause while a tunnel serves it.
	urgentPause = backoff.Last
	calmPause   = 8 * time.Second

	// A redial that hangs is given up after this, and longer each time, so that a slow
	// link can finish one. Meanwhile it tries further connections by itself.
	firstPatience = time.Second
)

// redial is a lane's search for a connection of its own.
type redial struct {
	timer   timer  // the pause before an attempt, or the patience with it and with its tokens
	cancel  func() // ends the attempt; nil between attempts
	attempt uint64 // the number of the one whose result counts
	tries   int    // since the lane was last up on a connection of its own
	hung    int    // of those, how many were given up
	err     error  // of the last

	refusedSince time.Duration // when the port began to refuse, if err says that it does
}

func (r *redial) patience() time.Duration { return firstPatience << min(r.hung, 4) }

func (r *redial) stop() {
	r.timer.stop()
	r.attempt++
	if r.cancel != nil {
		r.cancel()
		r.cancel = nil
	}
}

// restart drops the back-off, for a new outage.
func (r *redial) restart() {
	r.stop()
	r.tries, r.hung, r.err = 0, 0, nil
}

func (m *Manager) scheduleRedial(lane int) {
	s := &m.lanes[lane]
	r := &s.redial
	switch {
	case r.cancel != nil || r.timer.running():
	case r.tries == 0:
		m.redial(lane)
	default:
		limit := urgentPause
		if s.up {
			limit = calmPause
		}
		pause := backoff.Pause(r.tries-1, limit)
		// The secret spreads out the peers of one listener, and keeps a simulation repeatable.
		pause -= pause * time.Duration(m.session.LaneSecret(lane)[r.tries%32]&3) / 8
		m.after(&r.timer, pause, redialDue, lane)
	}
}

func (m *Manager) redial(lane int) {
	r := &m.lanes[lane].redial
	r.tries++
	attempt := r.attempt
	m.after(&r.timer, r.patience(), redialHung, lane)
	r.cancel = m.session.Resumer.Redial(lane, func(conn hwio.Conn, err error) {
		m.ref.Tell(redialled{lane, attempt, conn, err})
	})
}

func (m *Manager) onRedialled(result redialled) {
	lane, conn, err := result.lane, result.conn, result.err
	r := &m.lanes[lane].redial
	if result.attempt != r.attempt {
		result.Undelivered()
		return
	}
	r.stop()
	if !errors.Is(r.err, connect.ErrNoListener) {
		r.refusedSince = m.ref.Now()
	}
	m.peerEnded = m.peerEnded || errors.Is(err, connect.ErrForgotten)
	if r.err = err; err == nil {
		m.adopt(lane, conn, own)
		m.after(&r.timer, r.patience(), tokensOverdue, lane)
	} else {
		m.log.Debug("cannot redial", "lane", lane, "error", err)
	}
	m.repair()
}
