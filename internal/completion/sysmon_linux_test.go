//go:build !tagwire_portable

package completion_test

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/internal/completion"
)

type quiet struct{}

func (quiet) Poll() bool { return false }
func (quiet) Arm() bool  { return true }

// isPreempted computes until another goroutine has run. Sysmon's own sleep lasts a minute.
func isPreempted() bool {
	var ran atomic.Bool
	go ran.Store(true)
	for start := time.Now(); !ran.Load() && time.Since(start) < 10*time.Second; {
		continue
	}
	return ran.Load()
}

func TestWhatAnEventStartsIsPreempted(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	cq, err := completion.NewCQ()
	require.NoError(t, err)
	defer cq.Close()
	// A timer of the kernel's, since one of the runtime's would wake sysmon.
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	require.NoError(t, err)
	defer unix.Close(fd)
	require.NoError(t, cq.Add(quiet{}, true).Watch(fd))
	sleep := func(d time.Duration) {
		cq.Refresh()
		cq.Poll()
		require.NoError(t, unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil))
		cq.Wait()
	}

	sleep(100 * time.Millisecond)
	require.True(t, isPreempted(), "after a long sleep")
	sleep(100 * time.Millisecond)
	for range 4 {
		sleep(2 * time.Millisecond)
	}
	require.True(t, isPreempted(), "after several short ones")
}
