package tags

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/race"
	"github.com/tagwire/tagwire/internal/testutil"
)

// streamLength is more messages than the smallest budget holds.
var streamLength = func() uint64 {
	if race.Enabled {
		return 1500
	}
	return testutil.Scaled[uint64](4000, 1500)
}()

var smallestBudget = tagwire.WithUnexpectedLimit(512 << 10)

// streamSize is mostly small, so that a receiver can fall behind and catch up.
func streamSize(tag uint64) int {
	switch {
	case tag%1000 == 999:
		return large
	case tag%97 == 96:
		return 3000
	}
	return int(tag % 70)
}

// stream sends n messages in the background, and then no more.
func stream(t *testing.T, ep *tagwire.Endpoint, n uint64) {
	ctx, cancel := context.WithCancel(testutil.Context(t))
	var sender sync.WaitGroup
	sender.Go(func() {
		defer ep.CloseSend()
		for tag := range n {
			if data := body(tag, streamSize(tag)); len(data) == large {
				ep.SendAsync(ctx, tag, data) // so that small ones are on its heels
			} else if err := ep.Send(ctx, tag, data); err != nil {
				assert.Error(t, ctx.Err(), "sending: %v", err)
				return
			}
		}
	})
	t.Cleanup(func() {
		cancel()
		sender.Wait()
	})
}

// receiveSomehow takes the next message, in a way that the dice choose.
func (l *link) receiveSomehow(dice *rand.Rand, match tagwire.Match, buf []byte) tagwire.Message {
	var info tagwire.Info
	var err error
	switch dice.IntN(8) {
	case 0:
		info, err = l.RecvAsync(l.ctx, match, buf).Wait()
	case 1:
		var m tagwire.Message
		m, err = l.RecvMessage(l.ctx, match)
		info = tagwire.Info{Tag: m.Tag, Len: copy(buf, m.Data), From: m.From}
		m.Release()
	default:
		info, err = l.Recv(l.ctx, match, buf)
	}
	return tagwire.Message{Tag: info.Tag, Data: buf[:info.Len], From: info.From, Err: err}
}

func TestALongLoopOfReceivesKeepsItsOrderAndItsCredit(t *testing.T) {
	eachLink(t, func(t *testing.T, l *link) {
		stream(t, l.to, streamLength)
		dice, buf := rand.New(rand.NewPCG(1, 1)), make([]byte, large)
		for tag := range streamLength {
			checkMessage(t, l.receiveSomehow(dice, tagwire.Any(), buf), tag, streamSize(tag))
		}
		_, err := l.from.Recv(l.ctx, tagwire.Any(), buf)
		require.ErrorIs(t, err, tagwire.ErrPeerClosed)
		stats := l.from.Stats()
		require.Zero(t, stats.UnexpectedBytes)
		require.Equal(t, l.to.Stats().Sent[tagwire.SchemeEager], stats.Received[tagwire.SchemeEager])
	}, smallestBudget)
}

func TestALoopOfReceivesPassesNoOlderReceiveAndNoUnreadMessage(t *testing.T) {
	const every, unread = 50, 1 << 32
	eachLink(t, func(t *testing.T, l *link) {
		older := make(map[uint64]future)
		for tag := uint64(every); tag < streamLength/2; tag += every {
			r := []receiver{l.from, l.worker}[tag/every%2]
			older[tag] = r.RecvAsync(l.ctx, tagwire.Exact(tag), make([]byte, large))
		}
		l.arrive(unread, small)
		stream(t, l.to, streamLength)
		dice, buf := rand.New(rand.NewPCG(2, 2)), make([]byte, large)
		for tag := range streamLength {
			if _, taken := older[tag]; taken {
				continue
			}
			if tag == streamLength*3/4 {
				l.expect(tagwire.Any(), unread, small)
			}
			checkMessage(t, l.receiveSomehow(dice, tagwire.Match{Mask: unread}, buf), tag, streamSize(tag))
		}
		l.succeed(slices.Collect(maps.Values(older))...)
	}, smallestBudget)
}

func TestAWorkersLoopKeepsEachPeersOrder(t *testing.T) {
	const peers = 3
	each(t, func(t *testing.T, s testutil.Setup) {
		w, others := s.Worker(t, smallestBudget, tagwire.WithCQs(2)), s.Worker(t, tagwire.WithLanes(1))
		l, next := &link{receiver: w, t: t, ctx: testutil.Context(t)}, make(map[*tagwire.Endpoint]uint64)
		for range peers {
			to, _ := testutil.Connect(t, others, w)
			stream(t, to, streamLength/2)
		}
		dice, buf := rand.New(rand.NewPCG(3, 3)), make([]byte, large)
		for range peers * (streamLength / 2) {
			m := l.receiveSomehow(dice, tagwire.Any(), buf)
			checkMessage(t, m, next[m.From], streamSize(next[m.From]))
			next[m.From]++
		}
	})
}

func TestAPeerThatNeverPausesHidesNoOther(t *testing.T) {
	each(t, func(t *testing.T, s testutil.Setup) {
		l := newLink(t, s)
		l.receiver = l.worker
		to, from := testutil.Connect(t, s.Worker(t), l.worker)
		stream(t, l.to, 1<<62)
		buf := make([]byte, large)
		for tag := range uint64(3) {
			require.NoError(t, to.Send(l.ctx, tag, nil))
			for info := (tagwire.Info{}); info.From != from; {
				var err error
				info, err = l.Recv(l.ctx, tagwire.Any(), buf)
				require.NoError(t, err)
			}
		}
	})
}

func TestGoroutinesThatShareAStreamGetEachMessageOnce(t *testing.T) {
	eachLink(t, func(t *testing.T, l *link) {
		const receivers = 4
		stream(t, l.to, streamLength)
		shares := make([][]uint64, receivers)
		var running sync.WaitGroup
		for i := range shares {
			running.Go(func() {
				dice, buf := rand.New(rand.NewPCG(4, uint64(i))), make([]byte, large)
				for range streamLength / receivers {
					m := l.receiveSomehow(dice, tagwire.Any(), buf)
					if !assert.NoError(t, m.Err) || !assertIntact(t, m) {
						return
					}
					shares[i] = append(shares[i], m.Tag)
				}
			})
		}
		running.Wait()
		requireShared(t, shares)
	}, smallestBudget)
}

// assertIntact checks a message of a stream, on any goroutine.
func assertIntact(t *testing.T, m tagwire.Message) bool {
	return string(m.Data) == string(body(m.Tag, streamSize(m.Tag))) || assert.Fail(t, "wrong bytes", "tag %d", m.Tag)
}

// requireShared checks that readers had a whole stream between them, each in order.
func requireShared(t *testing.T, shares [][]uint64) {
	t.Helper()
	seen := make(map[uint64]bool)
	for _, share := range shares {
		for i, tag := range share {
			if seen[tag] || i > 0 && tag < share[i-1] {
				t.Fatalf("tag %d came twice, or late", tag)
			}
			seen[tag] = true
		}
	}
	require.EqualValues(t, streamLength, len(seen))
}
