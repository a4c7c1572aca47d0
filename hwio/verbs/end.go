//go:build linux && (amd64 || arm64) && !tagwire_portable

package verbs

import (
	"context"
	"errors"

	"github.com/tagwire/tagwire/hwio/verbs/internal/ibv"
	"github.com/tagwire/tagwire/hwio/verbs/internal/wire"
)

const (
	// endDepth is how many requests an initiator has in flight, and how many
	// signals a target holds.
	endDepth = 32

	// The page has a cell for each signal, and then one that flushes read.
	cellSize  = 64
	flushCell = endDepth
	pageSize  = 4096
)

// end is a queue pair for one-sided traffic, with a page for its signals.
type end struct {
	conn   *conn
	cq     ibv.Part // that of the frames too, so that a signal is seen before a later Open or Close
	owner  owner    // enrolled while it is not sharedReceive
	warned bool

	// While job is not nil, its goroutine owns the fields below. Calling job keeps
	// work that still waits for its turn from starting.
	job  context.CancelFunc
	path ibv.Path
	qp   *ibv.QP // nil until built
	page buffer
}

// aside runs work without the port's lock, since making a queue pair takes
// milliseconds and resolving its peer may take a second. Unless the connection has
// ended by then, then follows with the lock. Either way the connection is advanced.
func (e *end) aside(work func() error, then func(error)) {
	p := e.conn.port
	ctx, cancel := context.WithCancel(context.Background())
	e.job = cancel
	p.routines.Go(func() {
		defer cancel()
		err := p.builds.Run(ctx, work)
		p.mu.Lock()
		defer p.mu.Unlock()
		if e.job = nil; e.conn.unusable() == nil {
			then(err)
		}
		e.conn.advance()
	})
}

// build makes the queue pair, or resets the one that there is. Like connect, it runs aside.
func (e *end) build(pd ibv.PD, config ibv.QPConfig) (err error) {
	if e.page.mr == nil {
		if e.page, err = newBuffer(pd, pageSize); err != nil {
			return explainLimit(err)
		}
	}
	if e.path.SendPSN = newPSN(); e.qp != nil {
		return e.qp.Reset()
	}
	config.Type, config.CQ = ibv.RC, e.cq
	e.qp, err = pd.NewQP(config)
	return explainLimit(err)
}

func (e *end) connect(peer wire.QueuePair, access ibv.Access) error {
	if e.path.ReadsOut == 0 {
		return errors.New("the devices cannot do RDMA reads")
	}
	e.path.PeerQP, e.path.RecvPSN, e.path.Access = peer.Number, peer.PSN, access
	return e.qp.Connect(e.path)
}

// warn reports the first failure to build.
func (e *end) warn(err error) {
	if p := e.conn.port; !e.warned {
		e.warned = true
		p.logger.Warn("cannot make a queue pair for RDMA; falling back to frames", "device", p.name, "error", err)
	}
}

func (e *end) address() wire.QueuePair {
	return wire.QueuePair{Number: e.qp.Number, PSN: e.path.SendPSN}
}

func (e *end) cell(i uint32) []byte { return e.page.part(int(i), cellSize) }

// destroy returns once the device has no request of this end. It meets a job only
// when the connection has ended. Then none is posted, and the queue pair is left
// for a later call, since waiting would hold up the port.
func (e *end) destroy() {
	if e.job != nil {
		e.job()
	} else if e.qp != nil {
		p := e.conn.port
		p.logLeak(e.qp.Close())
		p.dismiss(e.owner)
		e.qp, e.owner = nil, sharedReceive
	}
}
