//go:build linux && (amd64 || arm64) && !tagwire_portable

package verbs

import (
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

	// While job is not nil, its goroutine owns the fields below. It closes job
	// when it has finished with them.
	job  chan struct{}
	path ibv.Path
	qp   *ibv.QP // nil until built
	page buffer
}

// aside runs work without the port's lock, since making a queue pair takes
// milliseconds and resolving its peer may take a second. Unless the end is destroyed
// first, then follows with the lock, and the connection is advanced.
func (e *end) aside(work func() error, then func(error)) {
	p, job := e.conn.port, make(chan struct{})
	e.job = job
	p.routines.Go(func() {
		var err error
		p.block(func() { err = work() })
		close(job)
		p.mu.Lock()
		defer p.mu.Unlock()
		if e.job == job {
			e.job = nil
			then(err)
			e.conn.advance()
		}
	})
}

// build and connect run aside.
func (e *end) build(pd ibv.PD, sends, receives int) (err error) {
	if e.page.mr == nil {
		if e.page, err = newBuffer(pd, pageSize); err != nil {
			return explainLimit(err)
		}
	}
	e.path.SendPSN = newPSN()
	e.qp, err = pd.NewQP(ibv.QPConfig{Type: ibv.RC, CQ: e.cq, Sends: sends, Receives: receives})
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

// destroy returns once there is no queue pair, and no job that could make one.
func (e *end) destroy() {
	if e.job != nil {
		<-e.job
		e.job = nil
	}
	if e.qp != nil {
		p := e.conn.port
		p.report(e.qp.Close())
		p.dismiss(e.owner)
		e.qp, e.owner = nil, sharedReceive
	}
}
