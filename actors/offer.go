package actors

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tagwire/tagwire/internal/cpus"
)

// host is what this process has of the processors.
var host = struct {
	oneCore  bool // nothing that a spinner waits for can happen until it yields
	rationed bool // a quota of less than two cores: see sleepCost
	oneSpare bool // two processors, and two cores for them
	parallel bool // at least that
}{
	oneCore:  runtime.NumCPU() == 1,
	rationed: cpus.Count() == 1 && runtime.NumCPU() > 1,
	oneSpare: runtime.GOMAXPROCS(0) == 2 && cpus.Count() > 1,
	parallel: runtime.GOMAXPROCS(0) > 1 && cpus.Count() > 1,
}

// runQueue reads the length of the Go scheduler's queues. Gosched is no way to find
// out, since it wakes an idle thread even when nothing is waiting.
var runQueue = struct {
	sync.Mutex
	sample [1]metrics.Sample
}{sample: [1]metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}}

// goroutinesWait reports whether some goroutine is waiting for a processor.
func goroutinesWait() bool {
	for start := monotonic(); !runQueue.TryLock(); {
		if monotonic()-start > glance {
			return true // the spinner that has it has been held up
		}
	}
	defer runQueue.Unlock()
	metrics.Read(runQueue.sample[:])
	return runQueue.sample[0].Value.Uint64() > 0
}

// A thread's yield is the fastest way to a peer that waits for the same core. But
// beside a thread that computes, it gives away a whole time slice, where a sleeper
// would have been woken ahead of that thread. So a slow yield stops all yields for a
// time, which doubles while they stay slow.
const (
	emptyYield = 1500 * time.Nanosecond // outlasts one that finds no other thread
	slowYield  = 500 * time.Microsecond
	slowWithin = 8
	minBan     = 10 * time.Millisecond
	maxBan     = 2 * time.Second
)

// yieldGuard is safe from any goroutine. A lost update only mistimes a ban.
type yieldGuard struct {
	bannedUntil atomic.Int64 // a time.Duration, by monotonic
	suspicion   atomic.Int32 // quick yields to go until the last slow one is forgotten
	ban         atomic.Int64 // the length of the latest
}

var threadYields yieldGuard

// offer yields the thread, unless that is banned.
func (y *yieldGuard) offer() { y.try(monotonic(), yieldThread) }

// try calls yield at start, unless that is banned, and returns the time afterwards.
func (y *yieldGuard) try(start time.Duration, yield func()) (end time.Duration, allowed bool) {
	if !y.allows(start) {
		return start, false
	}
	yield()
	end = monotonic()
	y.record(start, end)
	return end, true
}

func (y *yieldGuard) allows(now time.Duration) bool { return int64(now) >= y.bannedUntil.Load() }

func (y *yieldGuard) record(start, end time.Duration) {
	if end-start < slowYield {
		if y.suspicion.Load() > 0 {
			y.suspicion.Add(-1)
		}
		return
	}
	if y.suspicion.Swap(slowWithin) <= 0 {
		return
	}
	ban := minBan
	if last := time.Duration(y.ban.Load()); start-time.Duration(y.bannedUntil.Load()) < last {
		ban = min(4*last, maxBan)
	}
	y.ban.Store(int64(ban))
	y.bannedUntil.Store(int64(end + ban))
}

// yieldAfterBytes is about 50 µs of copying. A poller with a large message to move never
// waits, so a thread that is woken on its core would stay queued for a time slice, with a
// goroutine that may have a small message.
const yieldAfterBytes = 512 << 10

// turnYields guards yieldAll. Its yields are also slow when the holder of the turn has much to do,
// which says nothing of the host.
var turnYields yieldGuard

// yieldAll lets whoever holds the turn run, wherever it is queued. Often that is a sender
// whose core was taken by the very peer that it woke.
func yieldAll() {
	runtime.Gosched()
	leaveCore(monotonic(), yieldThread, napThread)
}

// leaveCore naps where a yield would lose a time slice.
func leaveCore(now time.Duration, yield, nap func()) {
	if threadYields.allows(now) && turnYields.allows(now) {
		turnYields.try(now, yield)
	} else {
		nap()
	}
}
