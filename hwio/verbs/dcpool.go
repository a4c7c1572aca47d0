//go:build linux && (amd64 || arm64) && !tagwire_portable

package verbs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tagwire/tagwire/hwio/verbs/internal/ibv"
	"github.com/tagwire/tagwire/internal/fifo"
)

const (
	// dcInitiators is the size of a pool, and dcDepth that of each one's send queue.
	dcInitiators = 8
	dcDepth      = 64

	// A peer that is dead, cut off or out of buffers holds its initiator for long. If one
	// has completed nothing for stallLimit while others wait, the pool makes another, and
	// destroys that one when it comes back.
	stallLimit = 25 * time.Millisecond
)

// dcPool lends initiators to leases, in the order that they asked. The port's lock guards it.
type dcPool struct {
	port       *port
	path       ibv.Path
	stallLimit time.Duration

	all     []*dcInitiator
	idle    []*dcInitiator
	stalled int // of all
	line    fifo.Queue[*lease]

	retryAt time.Duration // 0 unless the last attempt to start one failed
}

// dcInitiator is a queue pair that serves one lease at a time.
//
//	starting -> idle <-> held -> (it broke, or was cancelled) starting
type dcInitiator struct {
	pool  *dcPool
	share *share
	queue sendQueue // while starting aside, that goroutine owns its queue pair

	holder  *lease
	since   time.Duration // it was lent, or last completed something
	broken  bool
	stalled bool
}

func (pool *dcPool) open(p *port, path ibv.Path) error {
	pool.port, pool.path, pool.stallLimit = p, path, stallLimit
	for range dcInitiators {
		in, err := pool.add()
		if err != nil {
			return err
		}
		if err := in.start(); err != nil {
			return err
		}
		in.enter()
	}
	return nil
}

func (pool *dcPool) add() (*dcInitiator, error) {
	share, err := pool.port.reserve(dcDepth)
	if err != nil {
		return nil, err
	}
	in := &dcInitiator{pool: pool, share: share, queue: sendQueue{port: pool.port, slots: make([]*slot, dcDepth)}}
	pool.all = append(pool.all, in)
	return in, nil
}

// start takes a new or reset initiator to ready. It needs no lock.
func (in *dcInitiator) start() (err error) {
	p, path := in.pool.port, in.pool.path
	if in.queue.qp == nil {
		in.queue.qp, err = p.device.NewDCInitiator(p.domain.pd, ibv.QPConfig{CQ: in.share.Part, Sends: dcDepth, Inline: inlineWish})
		if err != nil {
			return err
		}
	}
	path.SendPSN = newPSN()
	return in.queue.qp.StartDC(path)
}

// enter follows start. A new owner keeps completions from before a reset away.
func (in *dcInitiator) enter() {
	in.queue.owner = in.pool.port.enrol(in)
	in.pool.idle = append(in.pool.idle, in)
}

// startAside keeps the milliseconds that start takes from the other connections.
func (pool *dcPool) startAside(in *dcInitiator) {
	p := pool.port
	p.routines.Go(func() {
		err := p.builds.Run(context.Background(), in.start)
		p.mu.Lock()
		defer p.mu.Unlock()
		if err != nil {
			pool.postpone(errors.Join(err, pool.remove(in)))
			return
		}
		pool.retryAt = 0
		in.enter()
		pool.serve()
		p.advanceTouched()
	})
}

func (pool *dcPool) postpone(cause error) {
	p := pool.port
	if pool.retryAt == 0 && p.err == nil {
		p.logger.Warn("cannot start a DC initiator; peers share the others", "device", p.name, "error", explainLimit(cause))
	}
	pool.retryAt = p.now() + tickInterval
}

func (pool *dcPool) lend(l *lease) {
	last := len(pool.idle) - 1
	in := pool.idle[last]
	pool.idle = pool.idle[:last]
	in.holder, in.since, l.held, l.first = l, pool.port.now(), in, in.queue.added
}

// serve lends what is idle to those in line. The caller advances them.
func (pool *dcPool) serve() {
	for pool.line.Len() > 0 && len(pool.idle) > 0 {
		l := pool.line.Pop()
		pool.lend(l)
		pool.port.touch(l.conn)
	}
}

func (in *dcInitiator) completed(wc *ibv.Completion) {
	l := in.holder
	if l == nil {
		return
	}
	in.queue.complete(uint32(wc.ID))
	in.since, in.broken = in.pool.port.now(), in.broken || wc.Status != ibv.Success
	l.user.completed(wc) // which may cancel the lease
	if l.held == in && !in.broken && in.queue.idle() {
		in.pool.takeBack(in)
		in.pool.serve()
	}
	in.pool.port.touch(l.conn)
}

// takeBack ends a turn. It resets an initiator that has broken or still has requests.
func (pool *dcPool) takeBack(in *dcInitiator) {
	p, q := pool.port, &in.queue
	in.holder.held, in.holder = nil, nil
	switch {
	case in.stalled:
		pool.stalled--
		p.logLeak(pool.remove(in))
	case !in.broken && q.idle():
		pool.idle = append(pool.idle, in)
	case p.err != nil || q.qp.Reset() != nil:
		p.logLeak(pool.remove(in))
	default:
		in.leave()
		pool.startAside(in)
	}
}

// leave undoes enter, once the device has forgotten the requests.
func (in *dcInitiator) leave() {
	q := &in.queue
	q.complete(q.added)
	q.port.dismiss(q.owner)
	q.owner, q.signalled, q.err, q.refused, in.broken = sharedReceive, q.added, nil, 0, false
}

func (pool *dcPool) remove(in *dcInitiator) (err error) {
	if in.queue.qp != nil {
		err = in.queue.qp.Close()
	}
	in.leave()
	in.share.reserved -= dcDepth
	pool.all = slices.DeleteFunc(pool.all, func(other *dcInitiator) bool { return other == in })
	return err
}

func (pool *dcPool) scheduleReview() { pool.port.setAlarm(pool.port.now() + minGrace) }

// review runs again and again while a lease waits. It takes back the initiators that
// were not used in time, and replaces those that have stalled or were lost.
func (pool *dcPool) review(now time.Duration) {
	if pool.line.Len() == 0 || pool.port.err != nil {
		return
	}
	for i := len(pool.all) - 1; i >= 0; i-- { // takeBack may remove one
		switch in := pool.all[i]; {
		case in.holder == nil || in.stalled:
		case !in.broken && in.queue.idle():
			if l := in.holder; now-in.since >= l.grace {
				l.grace = min(2*l.grace, maxGrace)
				pool.takeBack(in)
			}
		case now-in.since >= pool.stallLimit:
			in.stalled = true
			pool.stalled++
		}
	}
	for len(pool.all)-pool.stalled < dcInitiators && now >= pool.retryAt {
		if in, err := pool.add(); err != nil {
			pool.postpone(err)
		} else {
			pool.startAside(in)
		}
	}
	pool.serve()
	pool.scheduleReview()
}

// close follows the end of every lease, and of every start.
func (pool *dcPool) close() (err error) {
	for len(pool.all) > 0 {
		err = errors.Join(err, pool.remove(pool.all[0]))
	}
	return err
}
