package endpoint

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// exchanger is a program that sends a message for each that it takes from an Inbox.
type exchanger struct {
	*harness
	peer *ring
	in   *Inbox
}

// eachExchanger runs test with one message in the Inbox, and a peer that answers.
func eachExchanger(t *testing.T, test func(t *testing.T, x exchanger)) {
	eachReceiver(t, func(t *testing.T, b *harness, peer *ring, r *receiver) {
		runExchanger(t, b, peer, r, test)
	})
	t.Run("socket", func(t *testing.T) {
		b := newHarness(t)
		b.sockets = true
		peer := b.accept()
		runExchanger(t, b, peer, &peer.receiver, test)
	})
}

func runExchanger(t *testing.T, b *harness, peer *ring, r *receiver, test func(t *testing.T, x exchanger)) {
	t.Helper()
	in := r.Inbox(t.Context(), proto.Any())
	defer in.Close()
	peer.feed(hwio.Header{Kind: wire.KindCredit, A: 1 << 40}, nil)
	peer.answers = 1
	peer.send(0, 1)
	b.run()
	test(t, exchanger{b, peer, in})
}

// round reports whether the answer came with no other poller, and then lets one run.
func (x exchanger) round() (polled bool) {
	(<-x.in.C).Release()
	require.NoError(x.t, x.peer.Send(x.t.Context(), 1, nil))
	defer x.run()
	return len(x.in.C) > 0
}

func TestAReaderThatAnswersNeedsNoOtherPoller(t *testing.T) {
	eachExchanger(t, func(t *testing.T, x exchanger) {
		for tag := range uint64(pollEvery - 1) { // so that no send polls on its own account
			require.Len(t, x.in.C, 1, "at message %d", tag)
			m := <-x.in.C
			require.Equal(t, tag, m.Tag)
			switch tag % 3 {
			case 0:
				m.Release()
				require.NoError(t, x.peer.Send(t.Context(), tag+1, nil))
			case 1:
				require.NoError(t, x.peer.Send(t.Context(), tag+1, nil))
				require.Empty(t, x.in.C, "a reader that still has its message is not held up")
				m.Release()
			case 2:
				m.Release()
				x.peer.SendAsync(t.Context(), tag+1, nil)
			}
		}
	})
}

func TestAReaderWhoseAnswersAreSlowSoonStopsPolling(t *testing.T) {
	eachExchanger(t, func(t *testing.T, x exchanger) {
		const messages = 4 * maxExchangePause
		x.peer.answers = 0
		attempts := 0
		for range messages {
			if x.in.state.exchange.isOpen() {
				attempts++
			}
			require.False(t, x.round())
			x.peer.send(0, 1)
			x.run()
		}
		require.InDelta(t, 12, attempts, 3)

		x.peer.answers = 1
		rounds := 0
		for rounds <= 2*maxExchangePause && !x.round() {
			rounds++
		}
		require.LessOrEqual(t, rounds, maxExchangePause+1, "it starts again")
	})
}

func TestAnEndpointDoesNotKeepAClosedInbox(t *testing.T) {
	eachExchanger(t, func(t *testing.T, x exchanger) {
		require.NotNil(t, x.peer.exchange.Load())
		x.in.Close()
		require.Nil(t, x.peer.exchange.Load())
	})
}

func TestAReaderThatSendsMoreThanAnswersSoonStopsPolling(t *testing.T) {
	eachExchanger(t, func(t *testing.T, x exchanger) {
		attempts := 0
		for range maxExchangePause {
			if x.in.state.exchange.isOpen() {
				attempts++
			}
			x.peer.answers = 0
			require.NoError(t, x.peer.Send(t.Context(), 1, nil))
			x.peer.answers = 1
			require.NoError(t, x.peer.Send(t.Context(), 1, nil))
			(<-x.in.C).Release()
			x.run()
		}
		require.InDelta(t, 10, attempts, 2)
	})
}

func TestASecondSendLeavesNoAnswerUnpolled(t *testing.T) {
	eachExchanger(t, func(t *testing.T, x exchanger) {
		m := <-x.in.C
		x.peer.answers = 0
		require.NoError(t, x.peer.Send(t.Context(), 1, nil))
		x.peer.answers = 1
		require.NoError(t, x.peer.Send(t.Context(), 1, nil))
		m.Release()
		require.Len(t, x.in.C, 1)
	})
}

func TestASendThatEndsAfterItsAnswerIsNoStepOfTheNextExchange(t *testing.T) {
	eachExchanger(t, func(t *testing.T, x exchanger) {
		steps := &x.in.state.exchange.steps
		x.peer.noteSentLate()
		require.Zero(t, steps.Load())
		m := <-x.in.C
		defer m.Release()
		x.peer.noteSentLate()
		require.Equal(t, stepSent, steps.Load())
	})
}
