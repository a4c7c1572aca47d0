//go:build linux && (amd64 || arm64) && !tagwire_portable

package verbs

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/hwio/verbs/internal/ibv"
	"github.com/tagwire/tagwire/hwio/verbs/internal/wire"
)

const (
	// rcDepth is the size of a connection's send queue.
	rcDepth = 64

	// rcCompletions is what a connection reserves. That covers its one-sided queue
	// pairs too, so that a full port refuses a connection and never a transfer.
	rcCompletions = rcDepth + 2*endDepth

	// These bound the waits for a broken queue pair to finish with the shared
	// receive queue, which not every device reports, and for its last completion.
	finishLimit = tickInterval
	drainLimit  = time.Second
)

// rcService gives each connection a reliable queue pair, over one shared
// receive queue.
type rcService struct {
	port  *port
	srq   ibv.SRQ
	pipes map[uint32]*rcPipe // by queue pair number
}

func newRCService(p *port) (service, error) {
	srq, err := p.domain.pd.NewSRQ(receives)
	if err != nil {
		return nil, err
	}
	return &rcService{port: p, srq: srq, pipes: make(map[uint32]*rcPipe)}, nil
}

func (s *rcService) post(requests []ibv.Recv) error { return s.port.cq.PostSharedRecv(s.srq, requests) }
func (*rcService) expire(time.Duration)             {}
func (s *rcService) close() error                   { return s.srq.Close() }

func (s *rcService) received(wc *ibv.Completion, data []byte) {
	r := s.pipes[wc.QP]
	if r == nil {
		return
	}
	if wc.Status == ibv.Success {
		r.conn.receive(data)
	} else {
		r.conn.fail(brokenBy(wc.Status))
	}
	s.port.touch(r.conn)
}

func (s *rcService) finished(qp uint32) {
	if r := s.pipes[qp]; r != nil {
		r.finished = true
		s.port.touch(r.conn)
	}
}

// brokenBy is the error of a connection whose queue pair failed.
func brokenBy(status ibv.Status) error {
	switch status {
	case ibv.RetryExceeded:
		return peerDied(status.String())
	case ibv.LocalLength:
		return wire.Violation("%v", status)
	default:
		return errors.New("RDMA connection broke: " + status.String())
	}
}

// newPSN is random so that packets meant for an earlier queue pair of the same
// number are not taken for this one's.
func newPSN() uint32 { return rand.Uint32() & wire.Mask24 }

// rcPipe is a pipe whose device does the work.
type rcPipe struct {
	service *rcService
	conn    *conn
	share   *share
	queue   sendQueue
	slot    *slot // between buffer and push

	hangUp hangUp

	psn uint32 // of the next request
	mtu int    // in bytes

	brokenAt time.Duration // 0 until retire breaks the queue pair
	finished bool          // it will take no more shared buffers
	draining bool          // its last request is posted
}

func (s *rcService) newPipe(c *conn, path ibv.Path, local *wire.Address) (_ pipe, err error) {
	p := s.port
	r := &rcPipe{service: s, conn: c, queue: sendQueue{port: p, slots: make([]*slot, rcDepth)}}
	if r.share, err = p.reserve(rcCompletions); err != nil {
		return nil, err
	}
	r.queue.qp, err = p.domain.pd.NewQP(ibv.QPConfig{Type: ibv.RC, CQ: r.share.Part, SRQ: s.srq, Sends: rcDepth, Inline: inlineWish})
	if err != nil {
		r.share.reserved -= rcCompletions
		return nil, err
	}
	r.queue.owner = p.enrol(r)
	s.pipes[r.queue.qp.Number] = r
	local.QueuePair = wire.QueuePair{Number: r.queue.qp.Number, PSN: newPSN()}
	r.psn, r.mtu = local.PSN, path.MTU.Bytes()
	return r, nil
}

func (r *rcPipe) join(ctx context.Context, settled peering) (hwio.Conn, error) {
	path := settled.path
	path.Access = ibv.RemoteWrite // for probes, which write no bytes
	var oneSided *oneSided
	err := r.conn.port.handshakes.Run(ctx, func() (err error) {
		if err := r.queue.qp.Connect(path); err != nil {
			return fmt.Errorf("no route to %v: %w", settled.peer, err)
		}
		oneSided, err = newRCOneSided(r.conn, r.share.Part, settled)
		return err
	})
	if err != nil {
		return nil, err
	}
	r.conn.port.mu.Lock()
	defer r.conn.port.mu.Unlock()
	r.conn.oneSided, r.conn.bodySize = oneSided, wire.MaxPacket-wire.PacketHeader
	return &rdmaConn{r.conn}, nil
}

func (r *rcPipe) fits(_, n int) bool { return r.queue.fits(n) }
func (r *rcPipe) settled() bool      { return r.queue.idle() }

func (r *rcPipe) buffer() []byte {
	r.slot = r.queue.port.pool.take()
	return r.slot.bytes
}

func (r *rcPipe) push(n int, confirm bool) {
	r.queue.addPacket(ibv.Send{Signalled: confirm}, r.slot, n)
	r.psn += uint32((n + r.mtu - 1) / r.mtu)
}

func (r *rcPipe) flush() {
	r.queue.flush()
	r.conn.fail(r.queue.err)
}

// secure has nothing to do, since the device repeats what is lost.
func (*rcPipe) secure() {}

func (r *rcPipe) refused() int { return r.queue.refused }

func (r *rcPipe) completed(wc *ibv.Completion) {
	r.queue.complete(uint32(wc.ID))
	r.hangUp.answered()
	if wc.Status != ibv.Success {
		r.conn.fail(brokenBy(wc.Status))
	}
	r.queue.port.touch(r.conn)
}

func (r *rcPipe) watch(_ context.Context, link hwio.Link) error {
	return r.hangUp.watch(r.conn.port, link)
}

func (r *rcPipe) tick(now time.Duration) {
	if r.hangUp.tick(r.conn, now, !r.queue.reached(r.queue.signalled)) {
		r.probe()
		r.hangUp.probed()
	}
}

func (r *rcPipe) queuePairs() (send, receive *ibv.QP) { return r.queue.qp, r.queue.qp }
func (r *rcPipe) nextPSN() uint32                     { return r.psn & wire.Mask24 }

// probe writes no bytes. That needs no key and no receive buffer, and the peer's
// device answers it alone: for a stopped process, but not for a dead one.
func (r *rcPipe) probe() {
	r.queue.add(ibv.Send{Opcode: ibv.OpWrite, Signalled: true})
	r.psn++
	r.flush()
}

func (r *rcPipe) retire(now time.Duration) bool {
	q := &r.queue
	if joined := r.conn.bodySize > 0; joined && q.port.err == nil && !r.drain(now) {
		return false
	}
	r.conn.record.finish()
	q.port.logLeak(errors.Join(q.qp.Close(), r.hangUp.close()))
	q.complete(q.added)
	q.port.dismiss(q.owner)
	r.share.reserved -= rcCompletions
	delete(r.service.pipes, q.qp.Number)
	return true
}

// drain (1) breaks the queue pair, (2) waits until it has finished with the shared
// receive queue, and (3) has a last request come back behind every completion.
// Destroying it sooner would discard some, and the port would lose their buffers
// for good.
func (r *rcPipe) drain(now time.Duration) (done bool) {
	q := &r.queue
	if r.brokenAt == 0 {
		r.brokenAt = now
		q.port.logLeak(q.qp.Break())
	}
	if !r.draining && (r.finished || now >= r.brokenAt+finishLimit) {
		r.draining = true
		r.probe()
	}
	return r.draining && q.idle() || now >= r.brokenAt+drainLimit
}
