// Package completion is the queue that polls connections, and sleeps when they are quiet.
package completion

import (
	"slices"
	"sync"
	"sync/atomic"
)

// The CQ keeps time in units of one poll of a source in memory.
const (
	// syscallCost is the cost of a poll that enters the kernel, or that found work.
	syscallCost = 32
	// kernelInterval is how often a busy CQ asks the kernel about quiet sources.
	kernelInterval = 1024
	// quietAfter is how long a source may be idle before it leaves the poll set.
	quietAfter = 64 * kernelInterval
)

// Source is something that a [CQ] polls.
type Source interface {
	// Poll does a bounded amount of work, and reports whether there was any.
	Poll() bool
	// Arm arranges for the source's bell to ring when there is work. It returns
	// false if there may be some already.
	Arm() bool
}

// CQ is a completion queue: a set of sources, of which it polls only those that
// were busy of late. The others come back when their [Bell] rings, so a poll
// costs the same however many are idle.
//
// One goroutine at a time may use a CQ, except as noted.
type CQ struct {
	poller poller

	hot        []*Bell // the poll set
	resting    []*Bell // sources in memory that had work, and left it only for a sleep
	unpolled   bool    // a source has joined it since the last poll
	kept       int     // see KeepPolling
	busy       int     // see TakeBusyCount
	lastWorker *Bell
	clock      uint64
	nextKernel uint64 // clock at which to ask the kernel again
	defers     bool   // see Defer
	deferred   func()

	rung struct {
		sync.Mutex
		any   atomic.Bool // len(bells) > 0
		bells []*Bell
	}
}

// NewCQ returns an empty completion queue.
func NewCQ() (*CQ, error) {
	cq := new(CQ)
	if err := cq.poller.open(); err != nil {
		return nil, err
	}
	return cq, nil
}

// Add puts source in the poll set. Syscalls says that polling it costs a system
// call.
func (cq *CQ) Add(source Source, syscalls bool) *Bell {
	b := &Bell{cq: cq, source: source, cost: 1, defers: cq.defers}
	if syscalls {
		b.cost = syscallCost
	}
	b.Heat()
	return b
}

// Poll polls each busy source once, and reports whether any had work.
func (cq *CQ) Poll() (worked bool) {
	if cq.rung.any.Load() {
		cq.collectRung()
	}
	if cq.heatLikely() && cq.clock < cq.nextKernel {
		if cq.pollHot() {
			return true
		}
		cq.Refresh()
	}
	if len(cq.hot) == 0 || cq.clock >= cq.nextKernel {
		cq.nextKernel = cq.clock + kernelInterval
		cq.retire(quietAfter)
		cq.poller.collect(cq.clock)
	}
	return cq.pollHot()
}

// heatLikely follows a sleep. It heats the sources that probably have work, if it knows
// of any, so that they are tried before the kernel is asked. Those in memory also spare
// their peers a system call each by being polled again.
func (cq *CQ) heatLikely() bool {
	if len(cq.resting) == 0 {
		return len(cq.hot) == 0 && cq.clock < cq.nextKernel && cq.poller.guess(cq.clock)
	}
	for _, b := range cq.resting {
		b.Heat()
	}
	clear(cq.resting)
	cq.resting = cq.resting[:0]
	return true
}

func (cq *CQ) pollHot() (worked bool) {
	cq.unpolled = false
	// A source may add sources, or remove itself, while it is polled. Both only
	// take effect on the next pass.
	for _, b := range cq.hot {
		cq.clock += b.cost
		if b.source != nil && b.source.Poll() {
			cq.clock += syscallCost
			b.lastBusy, b.worked = cq.clock, true
			worked = true
			if b.cost < syscallCost && b != cq.lastWorker {
				cq.busy, cq.lastWorker = cq.busy+1, b
			}
		}
	}
	return worked
}

// TakeBusyCount returns about how many sources in memory have had work since the last call,
// besides the first.
func (cq *CQ) TakeBusyCount() int {
	busy := min(cq.busy, len(cq.hot)) - 1
	cq.busy, cq.lastWorker = 0, nil
	return max(busy, 0)
}

// Refresh makes the next Poll ask the kernel about the quiet sources.
func (cq *CQ) Refresh() { cq.nextKernel = 0 }

// KeepPolling keeps up to n sources in the poll set, however long they are idle.
// Arm fails while there are any.
func (cq *CQ) KeepPolling(n int) { cq.kept = n }

// Quiet reports whether the poll set is empty.
func (cq *CQ) Quiet() bool { return len(cq.hot) == 0 }

// Arm empties the poll set, so that it is safe to Wait. It returns false if a
// source has work, or has been rung or heated since it was polled.
func (cq *CQ) Arm() bool {
	if !cq.unpolled {
		cq.retire(0)
	}
	return cq.Quiet() && !cq.rung.any.Load()
}

// Wait sleeps until a bell may have rung, or Interrupt is called. One goroutine
// may wait while another uses the CQ.
func (cq *CQ) Wait() { cq.poller.wait() }

// Interrupt ends the current Wait, or else the next. It is safe from any
// goroutine.
func (cq *CQ) Interrupt() { cq.poller.interrupt() }

// Close frees the CQ. Nothing may be waiting on it.
func (cq *CQ) Close() error { return cq.poller.close() }

// retire arms the sources that have been idle for that long.
func (cq *CQ) retire(idle uint64) {
	surplus := len(cq.hot) - cq.kept
	cq.hot = slices.DeleteFunc(cq.hot, func(b *Bell) bool {
		b.hot = b.source != nil && (cq.clock-b.lastBusy < idle || surplus <= 0 || !b.source.Arm())
		if !b.hot {
			surplus--
			if idle == 0 && b.worked && b.cost < syscallCost {
				cq.resting = append(cq.resting, b)
			}
			b.worked = false
		}
		return !b.hot
	})
}

func (cq *CQ) collectRung() {
	cq.rung.Lock()
	defer cq.rung.Unlock()
	for _, b := range cq.rung.bells {
		b.queued = false
		b.Heat()
	}
	clear(cq.rung.bells)
	cq.rung.bells = cq.rung.bells[:0]
	cq.rung.any.Store(false)
}
