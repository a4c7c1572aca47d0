package completion_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/internal/completion"
)

// idle is a source that never has work.
type idle struct{ polls int }

func (s *idle) Poll() bool { s.polls++; return false }
func (*idle) Arm() bool    { return true }

func newCQ(t *testing.T) *completion.CQ {
	cq, err := completion.NewCQ()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cq.Close()) })
	return cq
}

func TestAHeatedSourceIsPolledBeforeTheCQSleeps(t *testing.T) {
	cq, source := newCQ(t), new(idle)
	bell := cq.Add(source, false)
	for polls := range 3 {
		require.False(t, cq.Arm())
		cq.Poll()
		require.True(t, cq.Arm())
		require.Equal(t, polls+1, source.polls)
		bell.Heat()
	}
}

// busy is a source that has work for its next poll when told so.
type busy struct {
	idle
	work bool
}

func (s *busy) Poll() (worked bool) {
	s.polls++
	worked, s.work = s.work, false
	return worked
}

func TestASourceThatHadWorkIsPolledAfterOneSleep(t *testing.T) {
	cq, inMemory, socket, quiet := newCQ(t), &busy{work: true}, &busy{work: true}, new(idle)
	cq.Add(inMemory, false)
	cq.Add(socket, true)
	cq.Add(quiet, false)
	require.True(t, cq.Poll())
	require.True(t, cq.Arm())

	cq.Poll()
	require.Greater(t, inMemory.polls, 1)
	require.Equal(t, []int{1, 1}, []int{socket.polls, quiet.polls})

	polls := inMemory.polls
	require.True(t, cq.Arm())
	cq.Poll()
	require.Equal(t, polls, inMemory.polls, "it had none the second time")
}

func TestKeepPollingKeepsNoMoreThanItsLimit(t *testing.T) {
	cq, sources := newCQ(t), make([]idle, 5)
	cq.KeepPolling(2)
	require.True(t, cq.Arm(), "with no source there is nothing to spin for")
	for i := range sources {
		cq.Add(&sources[i], false)
	}
	cq.Poll()
	require.False(t, cq.Arm())
	cq.Poll()
	polls := 0
	for _, s := range sources {
		polls += s.polls
	}
	require.Equal(t, len(sources)+2, polls)
}

// Another waiter may have used up the ring's interrupt, and no later ring sends one.
func TestTheCQDoesNotSleepOnABellThatHasRung(t *testing.T) {
	cq := newCQ(t)
	bell := cq.Add(new(idle), false)
	cq.Poll()
	require.True(t, cq.Arm())
	bell.Ring()
	cq.Wait()
	require.False(t, cq.Arm())
}

func TestTheBusyCountIsOfFurtherSourcesInMemory(t *testing.T) {
	cq, sources := newCQ(t), make([]busy, 4)
	for i := range sources {
		cq.Add(&sources[i], i == 0)
	}
	workThenCount := func(which ...int) int {
		for _, i := range which {
			sources[i].work = true
			cq.Poll()
		}
		return cq.TakeBusyCount()
	}
	require.Zero(t, workThenCount(1, 1, 1))
	require.Zero(t, workThenCount(0, 1, 0))
	require.Equal(t, 2, workThenCount(1, 2, 3))
	require.Zero(t, workThenCount())
	require.Less(t, workThenCount(1, 2, 1, 2, 1, 2, 1, 2), len(sources))
}
