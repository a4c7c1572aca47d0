package tags

import (
	"context"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
)

// reader is Messages, or an Inbox in its shape.
type reader func(r receiver, ctx context.Context, match tagwire.Match, opts ...tagwire.InboxOption) iter.Seq2[tagwire.Message, error]

func readInbox(r receiver, ctx context.Context, match tagwire.Match, opts ...tagwire.InboxOption) iter.Seq2[tagwire.Message, error] { //nolint:revive // the shape of a method expression
	return func(yield func(tagwire.Message, error) bool) {
		in := r.Inbox(ctx, match, opts...)
		defer in.Close()
		for m := range in.C {
			if !yield(m, nil) {
				return
			}
		}
		if err := in.Err(); err != nil {
			yield(tagwire.Message{}, err)
		}
	}
}

func eachReader(t *testing.T, test func(t *testing.T, s testutil.Setup, read reader)) {
	each(t, func(t *testing.T, s testutil.Setup) {
		t.Run("Inbox", func(t *testing.T) { test(t, s, readInbox) })
		t.Run("Messages", func(t *testing.T) { test(t, s, receiver.Messages) })
	})
}

// checkMessage is cheap enough for a flood.
func checkMessage(t *testing.T, m tagwire.Message, tag uint64, n int) {
	if m.Tag != tag || m.Err != nil || string(m.Data) != string(body(tag, n)) {
		t.Helper()
		t.Fatalf("got tag %d with %d bytes and error %v, want tag %d with its %d bytes", m.Tag, len(m.Data), m.Err, tag, n)
	}
}

// drain returns the tags of all that a reader yields, and its error.
func drain(messages iter.Seq2[tagwire.Message, error]) (tags []uint64, err error) {
	for m, err := range messages {
		if err != nil {
			return tags, err
		}
		tags = append(tags, m.Tag)
	}
	return tags, nil
}

func TestAFloodArrivesInOrder(t *testing.T) {
	count := testutil.Scaled[uint64](4000, 2000) // well beyond the credit that the peer can have
	sizeOf := func(tag uint64) int {
		if tag%1000 == 999 {
			return large
		}
		return int(tag % 100)
	}
	eachReader(t, func(t *testing.T, s testutil.Setup, read reader) {
		l := newLink(t, s, tagwire.WithUnexpectedLimit(512<<10))
		sends := make([]future, count)
		for tag := range count {
			sends[tag] = l.send(tag, sizeOf(tag))
		}
		l.to.CloseSend()
		var next uint64
		for m, err := range read(l.from, l.ctx, tagwire.Any()) {
			require.NoError(t, err)
			checkMessage(t, m, next, sizeOf(next))
			m.Release()
			next++
		}
		require.Equal(t, count, next)
		l.succeed(sends...)
	})
}

func TestEachPeersMessagesKeepTheirOrderAndThenItsEndIsReported(t *testing.T) {
	const peers, count = 3, 60
	sizeOf := func(tag uint64) int { return []int{large, 0, small, large / 2, large, 8, 5000}[tag%7] }
	eachReader(t, func(t *testing.T, s testutil.Setup, read reader) {
		w, senders, ctx := s.Worker(t, tagwire.WithCQs(2)), s.Worker(t), testutil.Context(t)
		next, closed := make(map[*tagwire.Endpoint]uint64), make(chan error, peers)
		for range peers {
			to, from := testutil.Connect(t, senders, w)
			next[from] = 0
			go func() {
				for tag := range uint64(count) {
					to.SendAsync(ctx, tag, body(tag, sizeOf(tag)))
				}
				closed <- to.Shutdown(ctx)
			}()
		}
		for m, err := range read(w, ctx, tagwire.Any(), tagwire.ReportEnds()) {
			require.NoError(t, err)
			tag, live := next[m.From]
			require.True(t, live, "something follows a peer's end")
			if tag < count {
				checkMessage(t, m, tag, sizeOf(tag))
				next[m.From]++
			} else {
				require.ErrorIs(t, m.Err, tagwire.ErrPeerClosed)
				require.Empty(t, m.Data)
				delete(next, m.From)
			}
			m.Release()
			if len(next) == 0 {
				break
			}
		}
		require.Empty(t, next)
		for range peers {
			require.NoError(t, <-closed)
		}
	})
}

func TestAReaderTakesOnlyWhatMatchesAndEndsCleanly(t *testing.T) {
	eachReader(t, func(t *testing.T, s testutil.Setup, read reader) {
		l := newLink(t, s)
		for tag := range uint64(6) {
			l.succeed(l.send(tag, small))
		}
		require.NoError(t, l.to.Close())
		tags, err := drain(read(l.from, l.ctx, tagwire.Match{Tag: 1, Mask: 1}))
		require.NoError(t, err)
		require.Equal(t, []uint64{1, 3, 5}, tags)
		l.expect(tagwire.Any(), 0, small)
	})
}

func TestAReaderEndsWithItsContextOrItsWorker(t *testing.T) {
	eachReader(t, func(t *testing.T, s testutil.Setup, read reader) {
		l := newLink(t, s)
		ctx, cancel := context.WithTimeout(l.ctx, time.Millisecond)
		defer cancel()
		_, err := drain(read(l.worker, ctx, tagwire.Any()))
		require.ErrorIs(t, err, context.DeadlineExceeded)

		l.send(1, small)
		for _, err = range read(l.worker, l.ctx, tagwire.Any()) {
			require.NoError(t, l.worker.Close())
		}
		require.ErrorIs(t, err, tagwire.ErrClosed)
	})
}

func TestAnOversizedMessageEndsAnEndpointsReaderAndStaysQueued(t *testing.T) {
	eachReader(t, func(t *testing.T, s testutil.Setup, read reader) {
		for _, limit := range bothSizes {
			l := newLink(t, s, tagwire.WithMaxMessage(limit))
			sends := []future{l.send(1, limit), l.send(2, limit+1), l.send(3, 1)}
			tags, err := drain(read(l.from, l.ctx, tagwire.Any()))
			require.ErrorIs(t, err, tagwire.ErrTooLarge)
			require.Equal(t, []uint64{1}, tags)
			l.expect(tagwire.Any(), 2, limit+1)
			l.expect(tagwire.Any(), 3, 1)
			l.succeed(sends...)
		}
	})
}

func TestBreakingOutOfMessagesLosesNothing(t *testing.T) {
	const peers, count = 3, 20
	sizeOf := func(tag uint64) int { return bothSizes[tag%3%2] }
	each(t, func(t *testing.T, s testutil.Setup) {
		l, senders := newLink(t, s), s.Worker(t)
		l.receiver = l.worker
		var sends []future
		for range peers {
			to, _ := testutil.Connect(t, senders, l.worker)
			for tag := range uint64(count) {
				sends = append(sends, to.SendAsync(l.ctx, tag, body(tag, sizeOf(tag))))
			}
		}
		next := make(map[*tagwire.Endpoint]uint64)
		for i := range peers * count {
			var m tagwire.Message
			if i%3 < 2 {
				m = l.next()
			} else {
				buf := make([]byte, large)
				info, err := l.Recv(l.ctx, tagwire.Any(), buf)
				require.NoError(t, err)
				m = tagwire.Message{Tag: info.Tag, Data: buf[:info.Len], From: info.From}
			}
			checkMessage(t, m, next[m.From], sizeOf(next[m.From]))
			next[m.From]++
		}
		l.succeed(sends...)
		l.expectNone(tagwire.Any())
	})
}

func TestTheBodyOfAMessagesLoopCanReceiveToo(t *testing.T) {
	eachLink(t, func(t *testing.T, l *link) {
		for tag := range uint64(8) {
			l.send(tag, bothSizes[tag/2%2])
		}
		var tag uint64
		for m, err := range l.Messages(l.ctx, tagwire.Any()) {
			require.NoError(t, err)
			checkMessage(t, m, tag, bothSizes[tag/2%2])
			l.expect(tagwire.Any(), tag+1, bothSizes[tag/2%2])
			if tag += 2; tag == 8 {
				break
			}
		}
	})
}

// The loop starts on one peer's large message, and then yields another peer's small one.
func TestAWorkersLoopKeepsNoMessageFromItsBody(t *testing.T) {
	const size = 3 << 20
	each(t, func(t *testing.T, s testutil.Setup) {
		l := newLink(t, s)
		l.receiver = l.from
		other, _ := testutil.Connect(t, s.Worker(t), l.worker)
		sends := []future{l.send(1, size), l.send(2, small)}
		l.to.CloseSend()
		_, err := l.Probe(l.ctx, tagwire.Exact(3))
		require.ErrorIs(t, err, tagwire.ErrPeerClosed)
		require.NoError(t, other.Send(l.ctx, 3, body(3, small)))
		_, err = l.worker.Probe(l.ctx, tagwire.Exact(3))
		require.NoError(t, err)

		for m, err := range l.worker.Messages(l.ctx, tagwire.Any()) {
			require.NoError(t, err)
			if m.Tag == 3 {
				_, err := l.Probe(l.ctx, tagwire.Exact(1))
				require.NoError(t, err, "the peer's end comes after its messages")
				l.expect(tagwire.Any(), 1, size)
			} else { // it was whole at once
				checkMessage(t, m, 1, size)
			}
			l.expect(tagwire.Any(), 2, small)
			break
		}
		l.succeed(sends...)
	})
}

func TestAnInboxTakesABoundedAmountAndKeepsItWhenClosed(t *testing.T) {
	each(t, func(t *testing.T, s testutil.Setup) {
		for _, c := range []struct{ count, size, most int }{{500, 8, 128}, {8, 1 << 20, 4}} {
			l := newLink(t, s)
			in := l.Inbox(l.ctx, tagwire.Match{Mask: 1 << 63})
			for tag := range uint64(c.count) {
				l.send(tag, c.size)
			}
			require.Eventually(t, func() bool { return len(in.C) >= c.most }, testutil.Patience, time.Millisecond)
			l.settle()
			in.Close()
			in.Close()
			require.NoError(t, in.Err())
			require.Len(t, in.C, c.most)

			var tag uint64
			for m := range in.C {
				checkMessage(t, m, tag, c.size)
				tag++
			}
			for ; tag < uint64(c.count); tag++ {
				l.expect(tagwire.Any(), tag, c.size)
			}
		}
	})
}

func TestDataIsTheUsersUntilReleaseAndHoldsNoCredit(t *testing.T) {
	const count, size = 300, 4000 // several times the limit
	eachReader(t, func(t *testing.T, s testutil.Setup, read reader) {
		l := newLink(t, s, tagwire.WithUnexpectedLimit(512<<10))
		sizeOf := func(tag uint64) int {
			if tag == count-1 {
				return 5 << 20 // allocated off the turn
			}
			return size
		}
		for tag := range uint64(count) {
			l.send(tag, sizeOf(tag))
		}
		l.to.CloseSend()
		var kept []tagwire.Message
		for m, err := range read(l.from, l.ctx, tagwire.Any()) {
			require.NoError(t, err)
			kept = append(kept, m)
		}
		require.NoError(t, l.worker.Close())
		require.Len(t, kept, count)
		for tag, m := range kept {
			checkMessage(t, m, uint64(tag), sizeOf(uint64(tag)))
		}
	})
}

func TestReleasingTwiceOrThroughACopyIsHarmless(t *testing.T) {
	each(t, func(t *testing.T, s testutil.Setup) {
		l := newLink(t, s)
		tagwire.Message{}.Release()
		var released, kept []tagwire.Message
		for tag := range uint64(100) {
			l.send(tag, small)
			m := l.next()
			if tag%2 == 0 {
				released = append(released, m)
			} else {
				kept = append(kept, m) // likely in a buffer that was released before
			}
			for _, stale := range slices.Clone(released) {
				stale.Release()
				require.Nil(t, stale.Frames())
			}
		}
		for i, m := range kept {
			checkMessage(t, m, uint64(2*i+1), small)
		}
	})
}
