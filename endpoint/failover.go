package endpoint

import (
	"context"
	"errors"

	"github.com/tagwire/tagwire/endpoint/internal/failover"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/connect"
	"github.com/tagwire/tagwire/internal/journal"
)

// laneConns returns the connections for the lanes to own: with failover, journals.
func (e *Endpoint) laneConns() []hwio.Conn {
	if e.session.FailoverWindow == 0 {
		return e.session.Conns
	}
	e.failover = failover.NewManager((*failoverHost)(e), e.ref, e.session, e.cfg.PeerTimeout, e.log)
	conns := make([]hwio.Conn, len(e.session.Conns))
	for i := range conns {
		conns[i] = e.failover.Journal(i)
		caps := &e.routes.Caps[i]
		caps.MaxPayload, caps.Signal = conns[i].Caps().MaxPayload, false
	}
	return conns
}

// awaitFailover waits until a break would no longer end the listener's endpoint. One
// that has closed or aborted already may have sent messages, which the dial must not lose.
func (e *Endpoint) awaitFailover(ctx context.Context) error {
	if e.failover == nil {
		return nil
	}
	select {
	case <-e.failover.Confirmed():
	case <-e.done:
	case <-ctx.Done():
		return e.wrap(ctx.Err())
	}
	select {
	case <-e.failover.Confirmed():
	default:
		if err := e.Err(); errors.Is(err, hwio.ErrPeerLost) && !errors.As(err, new(*AbortError)) {
			return err
		}
	}
	return nil
}

// failoverHost is an Endpoint as its failover manager sees it.
type failoverHost Endpoint

func (h *failoverHost) Command(lane int, c journal.Command) { h.routes.Lanes[lane].Command(c) }

func (h *failoverHost) Lose(cause error) { (*Endpoint)(h).lose(cause) }

// Displaced leaves loans and windows that are open to end as they always do.
func (h *failoverHost) Displaced(lane int, caps *hwio.Caps) {
	h.routes.Displace(lane, caps)
	h.remote.DropLeases() // a mapping would outlive a peer that was killed
}

func (h *failoverHost) Restored(r connect.Restored) { h.routes.Restore(r.Lane, r.Conn, r.ID[:]) }
