package endpoint

import (
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/failover"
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
		caps := &e.protocols.lanes[i]
		caps.MaxPayload, caps.Signal = conns[i].Caps().MaxPayload, false
	}
	return conns
}

// failoverHost is an Endpoint as its failover manager sees it.
type failoverHost Endpoint

func (h *failoverHost) Run(lane int, task func()) { h.lanes[lane].Run(task) }

func (h *failoverHost) Lose(cause error) { (*Endpoint)(h).lose(cause) }

// Displaced leaves new transfers only frames, since loans and RDMA belong to the
// first connections. Loans and windows that are open end as they always do.
func (h *failoverHost) Displaced(lane int, caps *hwio.Caps) {
	p := &h.protocols
	p.lender, p.mapper, p.rdma, p.tables = nil, nil, nil, nil
	h.initiator.leases.dropAll() // a mapping would outlive a peer that was killed
	for i := range p.lanes {
		p.lanes[i].RDMA, p.lanes[i].Requires = false, 0
	}
	if caps != nil {
		caps.MaxPayload = p.lanes[lane].MaxPayload
		p.lanes[lane].Caps = *caps
	}
	(*Endpoint)(h).reviseProtocols()
}
