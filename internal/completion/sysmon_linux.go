//go:build !tagwire_portable

package completion

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// The runtime's monitor thread, sysmon, preempts goroutines. While the process is idle it sleeps,
// until the next timer or the next ordinary system call. Ours are raw, so what a message starts
// could go unpreempted for seconds, with every other goroutine behind it.
//
// Waking sysmon for each message would double a request's cost. So that is done once a
// sysmonPeriod, and while messages are more frequent, a timer ends its sleep as often.
const sysmonPeriod = 20 * time.Millisecond

var sysmon = struct {
	epoch        time.Time
	coveredUntil atomic.Int64 // a time.Duration since epoch: when the timer fires

	mu     sync.Mutex
	wokeAt time.Duration
	timer  *time.Timer
}{epoch: time.Now(), timer: stoppedTimer()}

func stoppedTimer() *time.Timer {
	timer := time.AfterFunc(time.Hour, func() {})
	timer.Stop()
	return timer
}

// ensurePreemption follows a sleep. In a synctest bubble, whose clock is before epoch, it does nothing.
func ensurePreemption() {
	now := time.Since(sysmon.epoch)
	if int64(now) < sysmon.coveredUntil.Load() {
		return
	}
	sysmon.mu.Lock()
	defer sysmon.mu.Unlock()
	if now-sysmon.wokeAt < sysmonPeriod {
		sysmon.timer.Reset(sysmonPeriod)
		sysmon.coveredUntil.Store(int64(now + sysmonPeriod))
	}
	sysmon.wokeAt = max(now, time.Duration(sysmon.coveredUntil.Load()))
	_, _, _ = unix.Syscall(unix.SYS_GETPID, 0, 0, 0) // any ordinary call would do
}
