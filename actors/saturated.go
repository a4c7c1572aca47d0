package actors

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/tagwire/tagwire/internal/backoff"
)

// The runtime asks its poller for sleepers only when a processor has nothing else to run, or
// else every 10 ms. So where the program keeps every processor busy, a driver that has lately had
// work does better to queue behind the program's goroutines, and poll once in each round.
const (
	// maxQueueing is how long it does so without more work.
	maxQueueing = 20 * time.Millisecond
	// A round of less than minRound for each queued driver is only a spin: those that wait are
	// drivers too, or are in another processor's queue. Such rounds may take maxShortRounds, and
	// one part in queueShare of the others' time.
	minRound       = 10 * time.Microsecond
	maxShortRounds = 2 * maxSpin
	queueShare     = 8
	// After there have been only short rounds, up to maxQueuePause sleeps go without any.
	maxQueuePause = 64
)

var queuedDrivers atomic.Int32

// queueing is one driver's.
type queueing struct {
	pauses backoff.Skipper

	// Since its last work.
	first, last time.Duration // the start and the end of its rounds; 0 if it has had none
	spun, away  time.Duration
	over        bool
}

// restart follows work, or the start of a wait.
func (q *queueing) restart() { *q = queueing{pauses: q.pauses} }

// pays reports whether a driver that is about to sleep should queue instead.
func (q *queueing) pays(othersWait func() bool) bool {
	if q.over {
		return false
	}
	q.over = q.first == 0 && q.pauses.Skip() || q.last-q.first > maxQueueing ||
		q.spun > maxShortRounds+q.away/queueShare || !othersWait()
	if q.over && q.first != 0 && q.away == 0 {
		q.pauses.Failed(maxQueuePause)
	}
	return !q.over
}

// round lets the goroutines that wait for a processor run.
func (q *queueing) round() {
	drivers, start := queuedDrivers.Add(1), monotonic()
	runtime.Gosched()
	queuedDrivers.Add(-1)
	q.record(start, monotonic(), int(drivers))
}

func (q *queueing) record(start, end time.Duration, drivers int) {
	if q.first == 0 {
		q.first, q.last = start, start
	}
	if end-start < time.Duration(drivers)*minRound {
		q.spun += end - q.last
	} else {
		q.away += end - start
		q.pauses = backoff.Skipper{}
	}
	q.last = end
}
