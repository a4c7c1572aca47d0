package actors

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAReaderWaitsLongOnlyIfItHasLittleElseToDo(t *testing.T) {
	const large = 100 * answerBytes
	for name, c := range map[string]struct {
		size       int
		socket     bool
		busy, idle time.Duration
	}{
		"memory": {64, false, memoryAnswer, maxSpin},
		"socket": {64, true, socketAnswer, maxSpin},
		"large":  {large, true, socketAnswer + 100*time.Microsecond, socketAnswer + 100*time.Microsecond},
	} {
		t.Run(name, func(t *testing.T) {
			var a Answer
			windowAfter := func(took time.Duration) time.Duration {
				require.True(t, a.Expect(c.size, c.socket))
				a.givenAt.Add(-int64(took))
				a.Taken()
				return time.Duration(a.window.Load())
			}
			require.Equal(t, c.idle, windowAfter(-patience)) // however slow the test
			require.Equal(t, c.busy, windowAfter(c.busy))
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
