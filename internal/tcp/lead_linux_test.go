//go:build !tagwire_portable

package tcp

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/completion"
	"github.com/tagwire/tagwire/internal/testutil/sockets"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// follow has l's reader poll for messages that come gap apart, and returns its reads and
// the longest that a message waited.
func follow(l *lead, messages int, gap time.Duration) (reads int, longest time.Duration) {
	const poll = 100 * time.Nanosecond
	var now time.Duration
	clock := func() time.Duration { return now }
	for taken := 0; taken < messages; now += poll {
		if arrived := min(int(now/gap), messages); arrived > taken && !l.holds(clock) {
			reads, longest = reads+1, max(longest, now-time.Duration(taken+1)*gap)
			taken = arrived
			l.caughtUp(clock)
		}
	}
	return reads, longest
}

func TestADenseStreamIsReadInBatches(t *testing.T) {
	reads, longest := follow(new(lead), 3000, maxLead/3)
	require.InDelta(t, 1000, reads, 30)
	require.LessOrEqual(t, longest, maxLead)
}

func TestShortBurstsAndSparseStreamsNeverWait(t *testing.T) {
	_, longest := follow(new(lead), freeReads+1, time.Microsecond)
	require.Zero(t, longest)
	_, longest = follow(new(lead), 1000, denseGap+time.Microsecond)
	require.Zero(t, longest)
}

func TestAStreamThatSlowsDownLosesItsLead(t *testing.T) {
	var l lead
	follow(&l, 1000, time.Microsecond)
	require.Equal(t, freeReads+int(maxLead/leadPerRead), l.reads)
	for range 2 {
		l.caughtUp(func() time.Duration { return l.until + denseGap + 1 })
	}
	require.Equal(t, freeReads, l.reads)
}

func TestALeadEndsWithAWriteOrASleep(t *testing.T) {
	for name, end := range map[string]func(*testing.T, *socket, *hwio.Bell){
		"write": func(t *testing.T, s *socket, _ *hwio.Bell) {
			_, err := s.write([][]byte{{0}})
			require.NoError(t, err)
		},
		"sleep": func(t *testing.T, s *socket, bell *hwio.Bell) {
			_, err := s.arm(bell, hwio.Readable)
			require.NoError(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			cq, err := completion.NewCQ()
			require.NoError(t, err)
			defer cq.Close()
			bell := cq.Add(nil, true)
			own, peer := sockets.Pair(t, "tcp")
			s := must(t, NewConn, own).(*conn).stream.(*socket)
			_, err = peer.Write([]byte{1})
			require.NoError(t, err)
			wait.Until(t, wait.Patience, "it arrives", func() bool { return s.ready(hwio.Readable) })

			s.lead = lead{reads: freeReads + 1, until: sinceEpoch() + time.Hour}
			n, err := s.read(make([]byte, 2), nil)
			require.NoError(t, err)
			require.Zero(t, n)

			end(t, s, bell)
			n, err = s.read(make([]byte, 2), nil)
			require.NoError(t, err)
			require.Equal(t, 1, n)
			require.Equal(t, 1, s.lead.reads)
		})
	}
}
