package endpoint

import (
	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto"
)

// describeLanes fills in what is known of the lanes before they start.
func (e *Endpoint) describeLanes() {
	p := &e.protocols
	p.lender, _ = e.session.Conns[0].(hwio.Lender)
	p.mapper, _ = e.session.Conns[0].(hwio.Mapper)
	for _, conn := range e.session.Conns {
		caps := proto.LaneCaps{Caps: conn.Caps()}
		rdma, ok := conn.(hwio.RDMA)
		if ok {
			caps.RDMA, caps.Signal, caps.Requires = true, rdma.CanSignal(), rdma.Domain().Requires()
			p.rdma = append(p.rdma, rdma)
		}
		p.lanes = append(p.lanes, caps)
	}
	if len(p.rdma) < len(p.lanes) {
		p.rdma = nil
	}
	for range e.session.Readers {
		p.lanes = append(p.lanes, proto.LaneCaps{Caps: p.lanes[0].Caps, Reader: true})
	}
	for _, caps := range p.lanes {
		e.layout = append(e.layout, LaneInfo{Transport: caps.Transport, Device: caps.Device, Reader: caps.Reader})
	}
	e.lanes = make([]*lane.Lane, len(p.lanes))
}

func (e *Endpoint) started() {
	e.shared = lane.Shared{
		Host: (*endpointActor)(e), HostRef: e.ref, Placer: &e.placer,
		Memory: e.memory, PeerTimeout: e.cfg.PeerTimeout, Logger: e.log,
	}
	conns := e.laneConns()
	e.reviseProtocols()
	for i, conn := range conns {
		if err := e.spawnLane(i, conn); err != nil {
			for _, unused := range conns[i:] {
				_ = unused.Close() // err is the one to report
			}
			e.lose(err)
			return
		}
	}
	if e.failover != nil {
		e.failover.Start()
	}
	e.log.Info("connected", "transport", e.layout[0].Transport, "lanes", len(e.layout))
	e.grantFirstCredit()
}

// spawnLane starts a lane. The first shares the endpoint's turn, so that a small
// message crosses no queue; the others run in parallel with it.
func (e *Endpoint) spawnLane(index int, conn hwio.Conn) (err error) {
	var ref *actors.Ref
	if index == 0 {
		ref, err = e.worker.pool.Beside(e.ref)
	} else {
		ref, err = e.worker.pool.Bulk(index)
	}
	if err == nil {
		e.life.lanes++
		e.lanes[index] = lane.Spawn(&e.shared, index, ref, conn)
	}
	return err
}

// readers returns up to n lanes for copying a loan, starting any that is new.
func (e *Endpoint) readers(n int) []*lane.Lane {
	for i := 1; i < n; i++ {
		if e.lanes[i] != nil {
			continue
		}
		if err := e.spawnLane(i, nil); err != nil {
			e.log.Warn("cannot start a reader", "lane", i, "error", err)
			return e.lanes[:i]
		}
	}
	return e.lanes[:n]
}

// carriers returns the lanes that have connections.
func (e *Endpoint) carriers() []*lane.Lane { return e.lanes[:len(e.session.Conns)] }

func (e *Endpoint) laneBroken(l *lane.Lane, err error) {
	// The peer closes its lanes once it has our last frame, and may close another
	// before the first has reported either that frame's departure or the answer.
	if e.life.byePosted && l.Index() != 0 {
		return
	}
	e.lose(err)
}

// economize gives back what an idle endpoint does not need.
func (e *Endpoint) economize(idle *lane.Lane) {
	if idle.Index() != 0 {
		return
	}
	e.sends.trim()
	e.initiator.trim()
	e.target.trim()
	e.watcher.Release()
	for i := range e.flows {
		e.returnCredit(&e.flows[i])
	}
}
