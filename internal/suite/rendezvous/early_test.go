package rendezvous

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/faulty"
	"github.com/tagwire/tagwire/internal/testutil/wait"
	"github.com/tagwire/tagwire/proto/wire"
)

// earlyLimit is how many bytes a put sends early.
const earlyLimit = 128 << 10

// eachEarlyFabric runs test, on one lane, where puts start early.
func eachEarlyFabric(t *testing.T, test func(t *testing.T, p *pair)) {
	for _, fabric := range []faulty.Options{shm, tcp} {
		t.Run(fabric.Inner, func(t *testing.T) {
			t.Parallel()
			test(t, newPair(t, fabric, tagwire.WithLanes(1)))
		})
	}
}

// dataBytes adds up the data that reached the receiver, and the early part of it.
func (s story) dataBytes() (all, early int) {
	for _, e := range s.arrivals(wire.KindData) {
		if all += e.Len; e.Header.Flags&wire.FlagEarly != 0 {
			early += e.Len
		}
	}
	return all, early
}

// awaitEarly waits until that much early data has arrived.
func (p *pair) awaitEarly(want int) {
	p.t.Helper()
	var s story
	wait.Until(p.t, testutil.Patience, "the early data has arrived", func() bool {
		s.events = append(s.events, p.tap.Take()...)
		_, early := s.dataBytes()
		return early == want
	})
}

func TestEarlyDataLandsInAReceiveThatWaits(t *testing.T) {
	eachEarlyFabric(t, func(t *testing.T, p *pair) {
		for _, size := range []int{wire.MaxEager + 1, earlyLimit + 1, 3<<20 + 7} {
			s := p.transfer(payload()[size:][:size])
			all, early := s.dataBytes()
			require.Equal(t, size, all, "no byte is sent twice")
			require.Positive(t, early)
			require.LessOrEqual(t, early, earlyLimit)
			s.atpsFollowTheirData(t)
		}
	})
}

func TestEarlyDataWithNoReceiveIsDroppedAndThenPaused(t *testing.T) {
	eachEarlyFabric(t, func(t *testing.T, p *pair) {
		data, buf := payload()[:1<<20], make([]byte, 1<<20)
		sent := p.sender.SendAsync(p.ctx, 1, data)
		p.awaitEarly(earlyLimit)
		all, early := p.finish(p.receiver.RecvAsync(p.ctx, tagwire.Any(), buf), sent).dataBytes()
		testutil.SameBytes(t, data, buf)
		require.Equal(t, len(data), all)
		require.Zero(t, early)

		_, early = p.transfer(data).dataBytes()
		require.Zero(t, early, "the next send goes without")
		_, early = p.transfer(data).dataBytes()
		require.Positive(t, early, "the one after that tries again")
	})
}

func TestEarlyDataStaysOutOfABufferThatIsTooSmall(t *testing.T) {
	eachEarlyFabric(t, func(t *testing.T, p *pair) {
		buf := make([]byte, 512<<10)
		received := p.receiver.RecvAsync(p.ctx, tagwire.Any(), buf)
		require.NoError(t, p.sender.Send(p.ctx, 1, payload()[:1<<20]))
		_, err := received.Wait()
		require.ErrorIs(t, err, tagwire.ErrTruncated)
		testutil.SameBytes(t, make([]byte, len(buf)), buf)
	})
}

func TestASendThatIsCancelledAfterItsEarlyDataIsNeverReceived(t *testing.T) {
	eachEarlyFabric(t, func(t *testing.T, p *pair) {
		ctx, cancel := context.WithCancel(p.ctx)
		sent := p.sender.SendAsync(ctx, 1, payload()[:earlyLimit+1])
		p.awaitEarly(earlyLimit)
		cancel()
		_, err := sent.Wait()
		require.ErrorIs(t, err, context.Canceled)

		_, early := p.transfer(payload()[5:][:earlyLimit+1]).dataBytes()
		require.Positive(t, early, "the cancelled send has made way")
	})
}

func TestAnUnmatchedEarlyPutHoldsUpNoOtherMessage(t *testing.T) {
	eachEarlyFabric(t, func(t *testing.T, p *pair) {
		const size = 1 << 20
		var sends []tagwire.Future[tagwire.Info]
		for tag := range 3 {
			sends = append(sends, p.sender.SendAsync(p.ctx, uint64(tag), payload()[tag:][:size]))
		}
		p.awaitEarly(earlyLimit)
		for _, tag := range []int{2, 0, 1} {
			buf := make([]byte, size)
			p.finish(p.receiver.RecvAsync(p.ctx, tagwire.Exact(uint64(tag)), buf), sends[tag])
			testutil.SameBytes(t, payload()[tag:][:size], buf)
		}
	})
}
