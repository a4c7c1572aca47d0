package tags

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
)

// The reader of an Inbox fetches its next batch when it releases a message. These tests
// show that it need not, and that nothing else changes when it does.

func TestAnInboxStreamsWhicheverMessagesItsReaderReleases(t *testing.T) {
	habits := map[string]func(tag uint64) bool{
		"all":            func(uint64) bool { return true },
		"every third":    func(tag uint64) bool { return tag%3 == 0 },
		"the first half": func(tag uint64) bool { return tag < streamLength/2 },
		"none":           func(uint64) bool { return false },
	}
	each(t, func(t *testing.T, s testutil.Setup) {
		for name, releases := range habits {
			t.Run(name, func(t *testing.T) {
				l := newLink(t, s, smallestBudget)
				in := l.Inbox(l.ctx, tagwire.Any())
				stream(t, l.to, streamLength)
				var next uint64
				var kept []tagwire.Message
				for m := range in.C {
					checkMessage(t, m, next, streamSize(next))
					if next++; releases(m.Tag) {
						m.Release()
					} else {
						kept = append(kept, m)
					}
				}
				require.NoError(t, in.Err())
				require.Equal(t, streamLength, next)

				require.NoError(t, l.worker.Close())
				for _, m := range kept {
					checkMessage(t, m, m.Tag, streamSize(m.Tag))
					m.Release()
				}
			})
		}
	})
}

func TestReadersOfOneInboxGetEachMessageOnce(t *testing.T) {
	each(t, func(t *testing.T, s testutil.Setup) {
		l := newLink(t, s, smallestBudget)
		in := l.Inbox(l.ctx, tagwire.Any())
		stream(t, l.to, streamLength)
		shares := make([][]uint64, 4)
		var readers sync.WaitGroup
		for i := range shares {
			readers.Go(func() {
				for m := range in.C {
					assertIntact(t, m)
					shares[i] = append(shares[i], m.Tag)
					m.Release()
				}
			})
		}
		readers.Wait()
		require.NoError(t, in.Err())
		requireShared(t, shares)
	})
}

func TestInboxesThatAreClosedMidStreamLoseNothing(t *testing.T) {
	const closeAfter = 400
	eachLink(t, func(t *testing.T, l *link) {
		stream(t, l.to, streamLength)
		for next := uint64(0); next < streamLength; {
			in, last := l.Inbox(l.ctx, tagwire.Any()), min(next+closeAfter, streamLength)
			var closer sync.WaitGroup
			for m := range in.C {
				checkMessage(t, m, next, streamSize(next))
				m.Release()
				if next++; next == last {
					closer.Go(in.Close)
				}
			}
			closer.Wait()
			require.NoError(t, in.Err())
		}
	}, smallestBudget)
}

func TestAnOversizedMessageMeetsAnInboxMidStream(t *testing.T) {
	const limit, before = 1000, 300
	eachLink(t, func(t *testing.T, l *link) {
		in := l.Inbox(l.ctx, tagwire.Any())
		for tag := range uint64(before) {
			l.send(tag, limit)
		}
		over := l.send(before, limit+1)
		l.send(before+1, small)
		var next uint64
		for m := range in.C {
			checkMessage(t, m, next, limit)
			m.Release()
			if next++; next == before && l.receiver == l.worker {
				_, err := over.Wait()
				if err == nil { // it went whole
					<-l.to.Done()
					err = l.to.Err()
				}
				require.ErrorIs(t, err, tagwire.ErrTooLarge)
				in.Close()
				require.NoError(t, in.Err())
				return
			}
		}
		require.ErrorIs(t, in.Err(), tagwire.ErrTooLarge)
		require.EqualValues(t, before, next)
		l.expect(tagwire.Any(), before, limit+1)
	}, tagwire.WithMaxMessage(limit))
}

// burst is more messages than an Inbox takes in several batches, and fewer than the first credit.
const burst = 900

// sendBurst returns once the messages have all left, so that the reader is behind.
func (l *link) sendBurst() {
	for tag := range uint64(burst) {
		require.NoError(l.t, l.to.Send(l.ctx, tag, body(tag, 8)))
	}
}

func TestAnOlderReceiveComesBeforeAnInboxMidStream(t *testing.T) {
	eachLink(t, func(t *testing.T, l *link) {
		const taken = burst / 2
		older := l.RecvAsync(l.ctx, tagwire.Exact(taken), make([]byte, 8))
		in := l.Inbox(l.ctx, tagwire.Any())
		l.sendBurst()
		for tag := range uint64(burst) {
			if tag != taken {
				m := <-in.C
				checkMessage(t, m, tag, 8)
				m.Release()
			}
		}
		l.succeed(older)
	})
}

func TestAStaleReleaseFreesNoLaterMessageOfAStream(t *testing.T) {
	eachLink(t, func(t *testing.T, l *link) {
		in := l.Inbox(l.ctx, tagwire.Any())
		l.sendBurst()
		var released, kept []tagwire.Message
		for tag := range uint64(burst) {
			m := <-in.C
			if tag%7 == 0 && len(in.C) > 0 {
				kept = append(kept, m)
				continue
			}
			released = append(released, m)
			for _, stale := range released {
				stale.Release()
			}
		}
		for _, m := range kept {
			checkMessage(t, m, m.Tag, 8)
			require.Len(t, m.Frames(), 1)
		}
	})
}

// A reader that answers each message polls for the next, and the channel poller stays off.
func TestAnInboxGoesOnWhenItsReaderStopsAnswering(t *testing.T) {
	const rounds, exchanges = 20, 200
	each(t, func(t *testing.T, s testutil.Setup) {
		l := newLink(t, s)
		in := l.Inbox(l.ctx, tagwire.Any())
		var peer errgroup.Group
		peer.Go(func() (err error) {
			for tag := uint64(0); tag < rounds*exchanges && err == nil; tag++ {
				if err = l.to.Send(l.ctx, tag, body(tag, small)); err == nil && tag%exchanges != exchanges-1 {
					_, err = l.to.Recv(l.ctx, tagwire.Exact(tag), nil)
				}
			}
			return err
		})
		for tag := range uint64(rounds * exchanges) {
			m := <-in.C
			checkMessage(t, m, tag, small)
			if m.Release(); tag%exchanges != exchanges-1 {
				require.NoError(t, l.from.Send(l.ctx, tag, nil))
			}
		}
		require.NoError(t, peer.Wait())
	})
}
