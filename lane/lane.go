package lane

import (
	"sync/atomic"

	"github.com/tagwire/tagwire/internal/journal"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/fifo"
)

// Lane is one connection of an endpoint, or a reader, which has no connection
// and only copies loans. Its methods belong to the host's turn, unless they say so.
//
//	starting -> open -> broken -> closed
//	               \-------------^
type Lane struct {
	// These never change.
	*Shared
	index   int
	ref     *actors.Ref
	direct  bool // shares the host's turn, so the two can call each other
	conn    hwio.Conn
	caps    hwio.Caps
	inline  hwio.InlineConn  // nil unless conn is one, and the lane is direct
	rdma    hwio.RDMA        // nil if conn has none
	journal *journal.Journal // conn, if failover is on

	forwarded atomic.Int64 // bytes in the host's mailbox; see maxForwarded

	// The lane's turn owns the rest.
	bell       *hwio.Bell // nil while starting
	broken     bool
	closed     bool
	connClosed bool
	cutLinger  func() // set if conn outlasts its Close
	out        outgoing
	delivered  int         // frames, in this poll
	reserved   *RecvTarget // entered, and being written
	keepalive  keepalive
	counters   Counters

	stripes  fifo.Queue[*stripe] // every stripe that is at rest here
	sending  fifo.Queue[*stripe] // have data frames to queue; the front one goes next
	flushing fifo.Queue[*stripe] // await KindFlushed, in order
	unstaged fifo.Queue[*stripe] // await this lane's share of the staging pool
	staged   int                 // staging buffers in use or awaited; at most maxLaneBounces
	flushes  flushes
	ops      map[*hwio.Op]*stripe // in the device's hands
	loans    fifo.Queue[*stripe]  // have chunks of a loan to copy
}

// Spawn starts a lane at ref, as a child of the host. It takes over conn, which
// is nil for a reader. It is wiring, which a program has no way to call.
func Spawn(shared *Shared, index int, ref *actors.Ref, conn hwio.Conn) *Lane {
	l := &Lane{Shared: shared, index: index, ref: ref, conn: conn, direct: ref.CQ() == shared.HostRef.CQ()}
	if conn != nil {
		l.caps = conn.Caps()
		l.rdma, _ = conn.(hwio.RDMA)
		if l.direct {
			l.inline, _ = conn.(hwio.InlineConn)
		}
		l.findJournal()
	}
	ref.Spawn(shared.HostRef, (*laneActor)(l))
	return l
}

// Index returns the lane's position in its endpoint.
func (l *Lane) Index() int { return l.index }

// laneActor is a lane as its CQ and its connection see it.
type laneActor Lane

func (a *laneActor) Receive(ctx actor.Context) {
	l := (*Lane)(a)
	switch m := ctx.Message().(type) {
	case reserve:
		l.reserve(m.stripe)
	case Send:
		l.send(m.stripe)
	case resume:
		l.resume(m.stripe)
	case Flush:
		l.flush(m.stripe)
	case ATP:
		l.atp(m.stripe)
	case Get:
		l.get(m.stripe)
	case bounceFreed:
		l.takeBounce(m.stripe)
	case abort:
		l.abort(m.transfer)
	case *posting:
		l.enqueue((*Packet)(m))
	case revocation:
		l.revoke(m.packet, m.otherwise)
	case tick:
		l.checkAlive()
	case journalCommand:
		l.command(m.command)
	case countersRequest:
		m.reply <- l.counters
	case cutLane:
		l.cut()
	case lingerOver:
		l.ref.Stop()
	case closeLane:
		l.close()
	case *actor.Started:
		l.start()
	case *actors.Crashed:
		l.Logger.Error("lane crashed", "lane", l.index, "error", m.Err, "stack", m.Stack)
		if l.closed {
			l.stop() // the panic cut the close short
		} else {
			l.fail(m.Err)
		}
	}
}

// Unwind stops all output, and lets go of a receive target, which its host may be
// about to wait for.
func (a *laneActor) Unwind() {
	a.out.err = ErrLaneClosed
	if recvTarget := a.reserved; recvTarget != nil {
		a.reserved = nil
		recvTarget.Leave()
	}
}

func (l *Lane) start() {
	l.bell = l.ref.Poll((*laneActor)(l), l.caps.Syscalls)
	if l.conn == nil {
		return
	}
	if err := l.conn.Attach(l.bell); err != nil {
		l.fail(err)
		return
	}
	l.scheduleTick()
}

// Poll receives, then transmits, then copies one chunk of a loan.
func (a *laneActor) Poll() (worked bool) {
	l := (*Lane)(a)
	if l.conn != nil {
		worked = l.receive()
		worked = l.resumeOutput() || worked
	}
	if l.loans.Len() > 0 {
		l.readLoan()
		return true
	}
	return worked
}

func (a *laneActor) Arm() bool {
	l := (*Lane)(a)
	var interest hwio.Interest
	switch {
	case l.loans.Len() > 0:
		return false
	case l.conn == nil:
		return true
	case l.out.full:
		interest = hwio.Writable
	case l.hasOutput() || l.out.err != nil:
		return false
	}
	if !l.paused() {
		interest |= hwio.Readable
	}
	return interest == 0 || l.conn.Arm(interest)
}

func (l *Lane) fail(err error) {
	if !l.broken && !l.closed {
		l.broken = true
		l.bell.Remove()
		l.HostRef.Tell(Broken{Lane: l, Err: err})
	}
}
