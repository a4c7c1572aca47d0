package lane

import (
	"errors"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/memh"
)

// write starts an RDMA write of the piece in hand, if the peer gave a key for
// this lane and the piece is registered.
func (l *Lane) write(g *stripe) (started bool) {
	op := hwio.Op{Kind: hwio.OpWrite, Key: g.Keys.For(l.index), Offset: g.Window + g.at - g.Offset}
	if l.rdma == nil || len(op.Key) == 0 || g.left == 0 || g.Fenced && !l.rdma.CanSignal() {
		return false
	}
	switch {
	case g.bounce != nil && l.registerBounce(g):
		op.Local, op.Registration = g.staged, g.bounceReg
	case g.bounce == nil && g.Registrations != nil:
		if g.Step > 0 && g.left > g.Step {
			g.putBack(g.left - g.Step)
		}
		op.Local, op.Registration = g.Source.Contiguous(g.at, g.left), g.Registrations[l.index]
	default:
		return false
	}
	l.startOp(g, op)
	return true
}

func (l *Lane) registerBounce(g *stripe) bool {
	if g.bounceReg == nil {
		var err error
		if g.bounceReg, err = g.bounce.Register(l.rdma.Domain()); err != nil {
			l.Logger.Warn("a staging buffer cannot be registered; sending it in frames", "lane", l.index, "error", err)
		} else if memh.Fresh(g.bounceReg) {
			l.Registrations.Add(1)
		}
	}
	return g.bounceReg != nil
}

// deregisterBounce calls the plug-in only if the buffer keeps no registration for its domain.
func (l *Lane) deregisterBounce(g *stripe) {
	defer l.ref.Supervise() // the stripe must still end
	if err := g.bounceReg.Close(); err != nil {
		l.Logger.Warn("cannot deregister a staging buffer", "lane", l.index, "error", err)
	}
}

func (l *Lane) startOp(g *stripe, op hwio.Op) {
	if l.broken { // perhaps never attached; the stripe rests until the lane closes
		return
	}
	if l.ops == nil {
		l.ops = make(map[*hwio.Op]*stripe)
	}
	if op.Registration != nil {
		op.Registration = memh.Native(op.Registration)
	}
	g.op, g.inDevice = op, true
	l.ops[&g.op] = g
	l.rdma.Start(&g.op)
	if g.err() != nil { // the abort may have come by already
		l.withdrawOp(g)
	}
	l.bell.Heat()
}

func (l *Lane) withdrawOp(g *stripe) {
	if w, ok := l.rdma.(hwio.Withdrawer); ok {
		w.Withdraw(&g.op)
		l.bell.Heat()
	}
}

// mayHaveCommitted reports whether the operation that the device failed was an ATP. The peer
// may have that all the same, so its loss must not pass for an abort.
func (g *stripe) mayHaveCommitted() bool { return g.op.Kind == hwio.OpSignal }

// Complete takes a stripe back from the device.
func (a *laneActor) Complete(op *hwio.Op, err error) {
	l, g := (*Lane)(a), a.ops[op]
	delete(l.ops, op)
	g.inDevice = false
	switch {
	case g.err() != nil && (errors.Is(err, hwio.ErrWithdrawn) || errors.Is(err, hwio.ErrRetry)):
		l.finish(g, ErrAborted) // the device never had it, so the peer need not be asked
	case g.err() != nil && err != nil && !g.mayHaveCommitted():
		l.finish(g, ErrAborted) // why it failed no longer matters
	case err != nil && l.rewrite(g, err):
	case err != nil && op.Kind != hwio.OpRead && l.journal == nil:
		// A device fails its work when the peer is lost, too, and before the lane
		// hears of that. The failure is the transfer's own only if the peer answers.
		// With failover it is retried or was cancelled, and must not wait out an outage.
		g.deviceErr = err
		l.askFlush(g)
	case err != nil:
		l.finish(g, err)
	case op.Kind == hwio.OpWrite:
		l.counters.BytesSent += uint64(len(op.Local))
		l.sent(g)
	case op.Kind == hwio.OpFlush:
		l.stripeFlushed(g)
	default:
		l.counters.BytesReceived += uint64(len(op.Local))
		l.finish(g, nil)
	}
}
