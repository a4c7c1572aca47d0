package endpoint

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto"
)

// lookFor looks at a channel that is full after each look, for a reader that takes a message
// in each step. It returns the number of looks, and the time of the last.
func lookFor(t *testing.T, p *readerPace, length, step time.Duration) (looks int, now time.Time) {
	start := time.Unix(1, 0)
	p.note(0, inboxDepth)
	for now = start; now.Sub(start) < length; looks++ {
		p.judge(now, int(now.Sub(start)/step), inboxDepth)
		pause := max(p.pause(now), minRefillPause)
		require.LessOrEqual(t, pause, max(now.Sub(start)/refillShare, minRefillPause))
		require.Less(t, int(pause/step), inboxDepth, "the reader would run out")
		now = now.Add(pause)
	}
	return looks, now
}

func TestAnUnreadInboxIsLookedAtOnceASecond(t *testing.T) {
	looks, _ := lookFor(t, new(readerPace), time.Hour, 2*time.Hour)
	require.InDelta(t, 3700, looks, 100)
}

func TestASlowReaderCostsFarFewerLooksThanMessages(t *testing.T) {
	const messages = 10_000
	for _, step := range []time.Duration{20 * time.Microsecond, time.Millisecond, 10 * time.Millisecond} {
		looks, _ := lookFor(t, new(readerPace), messages*step, step)
		require.Less(t, looks, messages/5, "at %v", step)
	}
}

func TestAReaderThatHasCaughtUpIsFastAgain(t *testing.T) {
	var p readerPace
	_, now := lookFor(t, &p, time.Minute, time.Hour)
	p.note(1, inboxDepth)
	require.Equal(t, maxRefillPause, p.pause(now))
	p.note(inboxDepth, inboxDepth)
	require.Zero(t, p.pause(now))
	p.note(inboxDepth, inboxDepth)
	require.Zero(t, p.pause(now), "it has had no time to be slow")
}

func TestTheMessageThatFillsAnInboxRefillsIt(t *testing.T) {
	s := &inboxSink{ch: make(chan Message, inboxDepth), group: newHarness(t).pool.Group()}
	for range 2 {
		s.push(&Message{Data: make([]byte, inboxBytes/2)})
	}
	require.False(t, s.HasRoom())
	require.Nil(t, (<-s.ch).inbox)
	require.Same(t, s, (<-s.ch).inbox)
}

func TestEndNoticesDoNotKeepAReaderFromRefilling(t *testing.T) {
	const notices = 2
	for name, releasesNotices := range map[string]bool{"only messages are released": false, "only notices are released": true} {
		t.Run(name, func(t *testing.T) {
			b := newHarness(t)
			peer := b.accept()
			in := peer.Inbox(t.Context(), proto.Any())
			defer in.Close()
			peer.send(0, inboxDepth-notices)
			b.run()
			in.state.matcher.Lock()
			for range notices {
				in.state.PushEnd(peer.scope.From, hwio.ErrPeerLost)
			}
			in.state.refilling = true // as if the timer were far off
			in.state.matcher.Unlock()
			peer.send(inboxDepth, 1)
			b.run()

			for range inboxDepth {
				if m := <-in.C; (m.Err != nil) == releasesNotices {
					m.Release()
				}
			}
			require.Len(t, in.C, 1)
		})
	}
}
