package actors

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAReaderWaitsLongOnlyIfItHasLittleElseToDo(t *testing.T) {
	for name, c := range map[string]struct {
		size        int
		socket      bool
		quick, wait time.Duration
	}{
		"memory": {64, false, instantAnswer, maxSpin},
		"socket": {64, true, quickOnSocket, maxSpin},
		"large":  {100 * answerBytes, true, quickOnSocket + 25*time.Microsecond, maxSpin + 100*time.Microsecond},
	} {
		t.Run(name, func(t *testing.T) {
			var a Answer
			patienceAfter := func(took time.Duration) time.Duration {
				require.True(t, a.Expect(c.size, c.socket))
				a.quickUntil.Add(-int64(took))
				a.Taken()
				return time.Duration(a.patience.Load())
			}
			before := monotonic()
			a.Expect(c.size, c.socket)
			require.GreaterOrEqual(t, time.Duration(a.quickUntil.Load()), before+c.quick)

			require.Equal(t, c.wait, patienceAfter(-patience)) // however slow the test
			require.Zero(t, patienceAfter(c.quick+1))
		})
	}
}

func TestAHugeAnswerIsNotWorthAWait(t *testing.T) {
	require.False(t, new(Answer).Expect(1<<20, false))
}

func TestAReaderLeavesPrivateCQsToTheirOwnThreads(t *testing.T) {
	var private Group
	require.False(t, private.AwaitAnswer(new(Answer), func() bool { panic("it polled") }))
}

func TestAPatientReaderMakesWayForAGoroutineThatWaits(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer keepRunnable()()
	end := monotonic() + patience
	require.False(t, new(Group).pollAloneTill(end, func() bool { return monotonic() >= end }))
}
