package actors

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tagwire/tagwire/internal/completion"
)

const (
	// enterAttempts is how long a caller waits for the turn, in loads: enough to
	// outlast a poll. After that it leaves a message for the holder.
	enterAttempts = 256
	// maxRounds bounds how many batches of other goroutines' messages a caller
	// runs before it hands the rest to a driver.
	maxRounds = 64
)

// CQ is a completion queue with the actors that are bound to it.
type CQ struct {
	turn    turnLock
	private atomic.Bool // only the progress goroutine may take the turn

	// The holder of the turn owns these.
	hw       *completion.CQ
	running  *Ref       // the actor to blame for a panic
	batch    []envelope // being delivered
	next     int        // index in batch
	flushers []flusher
	quiet    uint // turns since the last mail; see quietTurns
	copied   int  // bytes; see yieldAfterBytes
	moved    int  // bytes of any messages, since a driver last had work; see bulk.go
	asleep   bool // a driver has armed hw and is waiting on it
	closed   bool // hw is gone; callers run what messages remain

	awakeUntil  time.Duration // or 0; see staysAwake
	wakesSeen   uint32        // pollers.wakes, when occupySpareIfDue last judged their rate
	wakesSeenAt time.Duration
	movedBulk   bool // yieldAfterBytes have been copied since
	takes       takeRun

	mail struct {
		sync.Mutex
		pending atomic.Bool // len(queue) > 0
		queue   []envelope
	}

	pool    *Pool
	group   Group // this CQ alone
	pollers pollerState
}

// Flusher has work that is best done once, after a run of messages.
type Flusher interface {
	Flush()
}

type flusher struct {
	Flusher
	owner *Ref
}

// Group returns the group that waiters for this CQ's actors should poll.
func (cq *CQ) Group() *Group { return &cq.group }

// Enter tries to take the turn. If it succeeds, every message sent earlier has
// been handled, and the caller may use the CQ's actors directly until Leave.
func (cq *CQ) Enter() bool {
	if cq.private.Load() {
		return false
	}
	if !cq.turn.take() && !cq.contend() {
		return false
	}
	if cq.mail.pending.Load() {
		cq.deliver()
	}
	return true
}

func (cq *CQ) contend() bool {
	for range enterAttempts {
		if cq.tryTurn() {
			return true
		}
	}
	return false
}

func (cq *CQ) tryTurn() bool {
	return !cq.turn.isTaken() && cq.turn.take()
}

// Leave finishes what the holder started, and gives up the turn.
func (cq *CQ) Leave() {
	if len(cq.flushers) == 0 && !cq.asleep && !cq.hw.HasDeferred() && !cq.mail.pending.Load() {
		if cq.quiet++; cq.quiet > quietTurns && !cq.closed && !cq.pool.fakeTime { // those have no watchdog
			cq.turn.releaseUnfenced()
		} else {
			cq.turn.release()
		}
		// A sender that found the turn taken relies on this second look.
		if !cq.mail.pending.Load() || !cq.tryTurn() {
			return
		}
	}
	cq.finishAndLeave()
}

func (cq *CQ) finishAndLeave() {
	for round := 0; ; round++ {
		if cq.mail.pending.Load() {
			cq.deliver()
		}
		// Messages go first, so that what they add shares the flush.
		if len(cq.flushers) > 0 && (!cq.mail.pending.Load() || round >= maxRounds) {
			cq.RunDeferred() // a flush may be of bulk data
			cq.flush()
		}
		if cq.asleep && !cq.hw.Quiet() {
			cq.asleep = false
			cq.hw.Interrupt()
		}
		unfinished := len(cq.flushers) > 0
		crowded := round >= maxRounds && !cq.closed
		if unfinished && !crowded {
			continue
		}
		deferred := cq.hw.TakeDeferred()
		if cq.turn.release(); deferred != nil {
			deferred()
		}
		switch {
		case !unfinished && !cq.mail.pending.Load():
			return
		case crowded:
			cq.summon()
			return
		case !cq.tryTurn():
			return
		}
	}
}

// RunDeferred does now what a source has put off until Leave, such as waking a peer. It is for
// a holder of the turn that will keep it for long, or is about to tell others that it was done.
func (cq *CQ) RunDeferred() {
	if deferred := cq.hw.TakeDeferred(); deferred != nil {
		deferred()
	}
}

// Solo reports whether callers have lately had the CQ to themselves, and have had
// their results by spinning. One of them may then keep the turn for a short spin.
func (cq *CQ) Solo() bool {
	return cq.pollers.streak.Load() >= streakLimit && !cq.group.sharesCore.Load() && !host.oneCore
}

// OthersReady reports whether goroutines that have waited for this CQ are about to
// run. They are likely to send, so a system call does well to wait for them.
func (cq *CQ) OthersReady() bool { return cq.pollers.ready.Load() > 0 }

// Poll polls the CQ once. The caller holds the turn.
func (cq *CQ) Poll() (worked bool) {
	if polled := &cq.pollers.watchdog.polled; !polled.Load() {
		// This poll keeps the drivers off for another nap, and may be the only one.
		polled.Store(true)
		cq.hw.Refresh()
	}
	return cq.poll()
}

func (cq *CQ) poll() (worked bool) {
	if cq.closed {
		return false
	}
	defer cq.supervise()
	worked = true // stands if a source panics
	return cq.hw.Poll()
}

// holdWakes comes before a poll, which may be a long one if several goroutines wait.
func (cq *CQ) holdWakes() (held bool) { return cq.pollers.demand.Load() > 1 && cq.group.relay.hold() }

// leaveAfterPoll is Leave. It then wakes whoever was held, and yields the thread after
// yieldAfterBytes.
func (cq *CQ) leaveAfterPoll(held bool) {
	yields := cq.copied >= yieldAfterBytes
	if yields {
		cq.copied, cq.movedBulk = 0, true
	}
	cq.occupySpareIfDue()
	if cq.Leave(); held {
		cq.group.relay.pass()
	}
	if yields {
		threadYields.offer()
	}
}

// Step takes the turn of a CQ on a fake clock, and runs it once. It reports
// whether there was anything to do. If not, it arms the sources as a driver would
// before sleeping, so that a lost wake-up shows.
func (cq *CQ) Step() (worked bool) {
	if !cq.tryTurn() {
		return false
	}
	worked = cq.mail.pending.Load() || len(cq.flushers) > 0
	worked = cq.poll() || worked || !cq.closed && !cq.arm()
	cq.Leave()
	return worked
}

// flush runs the flushers that were waiting when it was called.
func (cq *CQ) flush() {
	n := len(cq.flushers)
	for i := range n {
		cq.flushOne(cq.flushers[i])
	}
	rest := copy(cq.flushers, cq.flushers[n:])
	clear(cq.flushers[rest:])
	cq.flushers = cq.flushers[:rest]
}

func (cq *CQ) flushOne(f flusher) {
	defer cq.supervise()
	if cq.running = f.owner; !f.owner.suspended {
		f.Flush()
	}
}
