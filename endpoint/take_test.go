package endpoint

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/config"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// eachReceiver runs test on an endpoint and on its worker, with a peer whose messages
// they have been taking in place.
func eachReceiver(t *testing.T, test func(t *testing.T, b *harness, peer *ring, r *receiver), changes ...func(*config.Config)) {
	for _, name := range []string{"endpoint", "worker"} {
		t.Run(name, func(t *testing.T) {
			b := newHarness(t, changes...)
			peer, r := b.accept(), &b.receiver
			if name == "endpoint" {
				r = &peer.receiver
			}
			peer.send(0, 3)
			for range 3 {
				b.next(r, proto.Any())
			}
			require.GreaterOrEqual(t, peer.inPlace, 2)
			peer.inPlace = 0
			test(t, b, peer, r)
		})
	}
}

func TestAnUnreadMessageComesBeforeTheRing(t *testing.T) {
	eachReceiver(t, func(t *testing.T, b *harness, peer *ring, r *receiver) {
		peer.send(1, 2)
		b.run()
		peer.send(3, 2)
		require.EqualValues(t, 3, b.next(r, proto.Exact(3)).Tag, "one that does not match is no obstacle")
		for _, tag := range []uint64{1, 2, 4} {
			require.Equal(t, tag, b.next(r, proto.Any()).Tag)
		}
		require.Equal(t, 2, peer.inPlace)
	})
}

func TestAnOlderReceiveComesBeforeOneInPlace(t *testing.T) {
	eachReceiver(t, func(t *testing.T, b *harness, peer *ring, r *receiver) {
		for _, older := range []*receiver{&b.receiver, &peer.receiver} {
			posted := older.RecvAsync(t.Context(), proto.Exact(2), make([]byte, 1))
			peer.send(1, 3)
			require.EqualValues(t, 1, b.next(r, proto.Any()).Tag)
			require.EqualValues(t, 3, b.next(r, proto.Any()).Tag)
			require.True(t, actors.Resolved(posted))
		}
	})
}

func TestAWindowOfReceivesThatIsBehindTakesInPlace(t *testing.T) {
	for _, depth := range []int{8, 300} {
		eachReceiver(t, func(t *testing.T, _ *harness, peer *ring, r *receiver) {
			const backlog = 1000
			window := make([]actors.Future[Info], depth)
			for i := range window {
				window[i] = r.RecvAsync(t.Context(), proto.Any(), make([]byte, 1))
			}
			peer.send(0, backlog)
			r.group.Poll()
			for i := range backlog {
				f := &window[i%depth]
				require.True(t, actors.Resolved(*f))
				info, err := f.Wait()
				require.NoError(t, err)
				require.EqualValues(t, i, info.Tag)
				*f = r.RecvAsync(t.Context(), proto.Any(), make([]byte, 1))
			}
			require.Greater(t, peer.inPlace, backlog/2)
		})
	}
}

func TestAMessageThatDoesNotFitIsNotTakenInPlace(t *testing.T) {
	const limit = 100
	eachReceiver(t, func(t *testing.T, b *harness, peer *ring, r *receiver) {
		for tag, size := range []int{limit, limit + 1} {
			peer.feed(hwio.Header{Kind: wire.KindEager, A: uint64(tag)}, make([]byte, size))
		}
		m, err := r.RecvMessage(t.Context(), proto.Any())
		require.NoError(t, err)
		require.Len(t, m.Data, limit)
		_, a := r.scope.TakeNow(proto.Any(), nil, match.ToLibrary, false)
		require.Nil(t, a, "it is over the worker's maximum")

		info, err := b.wait(r.RecvAsync(t.Context(), proto.Any(), make([]byte, limit)))
		require.ErrorIs(t, err, hwio.ErrTruncated)
		require.Equal(t, Info{1, limit + 1, peer.Endpoint}, info)
		require.Equal(t, 1, peer.inPlace)
	}, func(cfg *config.Config) { cfg.MaxMessage = limit })
}

func TestMessagesTakenInPlaceGiveTheirCreditBack(t *testing.T) {
	const messages = 10_000
	eachReceiver(t, func(t *testing.T, b *harness, peer *ring, r *receiver) {
		credit := uint64(wire.CreditFor(1))
		spent := 3 * credit
		for tag := range uint64(messages) {
			spent += credit
			require.LessOrEqual(t, spent, peer.granted, "the sender has had to ask")
			require.LessOrEqual(t, peer.granted, spent+wire.InitialCredit)
			peer.send(tag, 1)
			b.next(r, proto.Any())
		}
		require.Equal(t, messages, peer.inPlace)
	})
}

func TestCreditSpentOnMessagesTakenInPlaceCannotBeReturned(t *testing.T) {
	eachReceiver(t, func(t *testing.T, b *harness, peer *ring, _ *receiver) {
		peer.feed(hwio.Header{Kind: wire.KindReturn, A: peer.granted - uint64(2*wire.CreditFor(1))}, nil)
		b.run()
		require.ErrorIs(t, peer.Err(), hwio.ErrProtocol, "it had spent that on its third message")
	})
}

func TestAMessageAfterTheLastIsNotTakenInPlace(t *testing.T) {
	eachReceiver(t, func(t *testing.T, b *harness, peer *ring, r *receiver) {
		peer.feed(hwio.Header{Kind: wire.KindFin}, nil)
		b.run()
		peer.send(1, 1)
		r.RecvAsync(t.Context(), proto.Any(), make([]byte, 1))
		b.run()
		require.Zero(t, peer.inPlace)
		require.ErrorIs(t, peer.Err(), hwio.ErrProtocol)
	})
}

func TestAPeerThatIsNotAcceptedIsNotReadInPlace(t *testing.T) {
	b := newHarness(t)
	peer := b.connect()
	peer.send(0, 3)
	b.step()
	recv := b.RecvAsync(t.Context(), proto.Any(), make([]byte, 1))
	b.run()
	require.False(t, actors.Resolved(recv))
	b.shared.Accept(peer.Endpoint)
	info, err := b.wait(recv)
	require.NoError(t, err)
	require.Zero(t, info.Tag)
}

// Close fails the receives at once, and only then tells the endpoint.
func TestNothingIsTakenInPlaceOnceCloseHasBegun(t *testing.T) {
	eachReceiver(t, func(t *testing.T, b *harness, peer *ring, _ *receiver) {
		peer.peers[wire.Tags].Close(hwio.ErrClosed)
		peer.send(1, 1)
		for range 3 {
			_, err := peer.Recv(t.Context(), proto.Any(), make([]byte, 1))
			require.ErrorIs(t, err, hwio.ErrClosed)
		}
		require.False(t, actors.Resolved(b.RecvAsync(t.Context(), proto.Any(), make([]byte, 1))))
	})
}

func TestTryProbeLooksPastMessagesThatNoReceiveWants(t *testing.T) {
	eachReceiver(t, func(t *testing.T, _ *harness, peer *ring, r *receiver) {
		const wanted, backlog = 50, 1000
		peer.send(0, backlog)
		_, found, err := r.TryProbe(proto.Exact(wanted))
		require.NoError(t, err)
		require.True(t, found)
		require.Len(t, peer.input, backlog-wanted-1, "the rest can still be taken in place")

		_, found, err = r.TryProbe(proto.Exact(backlog))
		require.NoError(t, err)
		require.False(t, found)
		require.NotEmpty(t, peer.input, "a peer that never stops would keep it for ever")
	})
}

func TestAProbeLeavesTheMessageInItsRing(t *testing.T) {
	b := newHarness(t)
	peer := b.accept()
	probe := func(tags proto.Match) (tag int) {
		info, found, err := peer.TryProbe(tags)
		require.NoError(t, err)
		if !found {
			return -1
		}
		return int(info.Tag)
	}
	require.Equal(t, -1, probe(proto.Any()))
	peer.send(1, 3)
	require.Equal(t, 1, probe(proto.Any()))
	require.EqualValues(t, 1, b.next(&peer.receiver, proto.Any()).Tag)
	require.Equal(t, 1, peer.inPlace)

	require.Equal(t, 3, probe(proto.Exact(3)), "behind one that does not match")
	peer.send(4, 1)
	require.Equal(t, 2, probe(proto.Any()), "the queue comes first")

	posted := peer.RecvAsync(t.Context(), proto.Exact(5), make([]byte, 1))
	peer.send(5, 1)
	require.Equal(t, 4, probe(proto.Exact(4)))
	require.Equal(t, -1, probe(proto.Exact(5)), "a posted receive has it")
	require.True(t, actors.Resolved(posted))

	peer.feed(hwio.Header{Kind: wire.KindFin}, nil)
	_, _, err := peer.TryProbe(proto.Exact(6))
	require.ErrorIs(t, err, hwio.ErrPeerClosed)
}

func TestAProbedMessageIsFoundThoughTheTurnIsTaken(t *testing.T) {
	eachReceiver(t, func(t *testing.T, _ *harness, peer *ring, r *receiver) {
		peer.send(7, 1)
		_, found, err := peer.TryProbe(proto.Any())
		require.NoError(t, err)
		require.True(t, found)

		_, release := HoldTurn(peer.Endpoint)
		again := make(chan bool, 1)
		go func() {
			_, found, _ := r.TryProbe(proto.Any())
			again <- found
		}()
		for range 1000 { // the chance to answer too soon
			runtime.Gosched()
		}
		release()
		require.True(t, <-again)
	})
}

func TestAReceiveForAnotherTagDoesNotPushAStreamThroughTheQueue(t *testing.T) {
	eachReceiver(t, func(t *testing.T, b *harness, peer *ring, r *receiver) {
		const stream = 800 // enough for some of its receives to poll
		control := r.RecvAsync(t.Context(), proto.Exact(stream-1), make([]byte, 1))
		peer.send(0, 1)
		b.run()
		peer.send(1, stream)
		for tag := range uint64(stream - 1) {
			require.Equal(t, tag, b.next(r, proto.Any()).Tag)
		}
		require.Greater(t, peer.inPlace, stream-10)
		require.EqualValues(t, stream, b.next(r, proto.Any()).Tag)
		require.True(t, actors.Resolved(control))
	})
}

// besideALargeMessage returns a peer whose large message, with tag 100, has begun to arrive for
// the worker's RecvMessage and will never end, and another peer.
func besideALargeMessage(t *testing.T) (b *harness, bulk, other *ring) {
	b = newHarness(t)
	bulk, other = b.accept(), b.accept()
	rts := (&wire.RTS{Tag: 100, Transfer: 1, Size: 1 << 20}).Frame(nil)
	bulk.feed(rts.Header, rts.Payload)
	other.send(0, 1)
	b.run()
	other.send(1, 1)
	for tag := range uint64(2) {
		m, err := b.RecvMessage(t.Context(), proto.Any())
		require.NoError(t, err)
		require.Equal(t, tag, m.Tag)
	}
	return b, bulk, other
}

func TestAnotherPeersLargeMessageDoesNotPushAStreamThroughTheQueue(t *testing.T) {
	const stream = 800
	b, _, other := besideALargeMessage(t)
	other.send(0, stream)
	for tag := range uint64(stream) {
		m, err := b.RecvMessage(t.Context(), proto.Any())
		require.NoError(t, err)
		require.Equal(t, tag, m.Tag)
	}
	require.Greater(t, other.inPlace, stream*9/10)
	require.Less(t, other.inPlace, stream*98/100, "each poll for the large one queues a small one")
}

func TestNothingIsTakenInPlacePastItsOwnPeersLargeMessage(t *testing.T) {
	b, bulk, other := besideALargeMessage(t)
	bulk.send(101, 2)
	require.EqualValues(t, 101, b.next(&b.receiver, proto.Exact(101)).Tag, "which has the worker read this ring")
	info, _ := b.scope.TakeNow(proto.Any(), nil, match.ToLibrary, false)
	require.Nil(t, info.From)

	other.send(2, 1)
	b.run()
	info, _ = b.scope.TakeNow(proto.Any(), nil, match.ToLibrary, false)
	require.EqualValues(t, 2, info.Tag)
	info, _ = b.scope.TakeNow(proto.Any(), nil, match.ToLibrary, false)
	require.Nil(t, info.From)
}

func TestReceivesThatFollowSendsSoonStopLookingAtAnEmptyRing(t *testing.T) {
	b := newHarness(t)
	peer := b.accept()
	const rounds = 200
	for tag := range uint64(rounds) {
		require.NoError(t, peer.Send(t.Context(), tag, nil))
		answer := peer.RecvAsync(t.Context(), proto.Any(), make([]byte, 1))
		peer.send(tag, 1)
		info, err := answer.Wait()
		require.NoError(t, err)
		require.Equal(t, tag, info.Tag)
	}
	require.Less(t, peer.looks, rounds/8)

	peer.send(0, 10)
	for range 10 {
		require.True(t, actors.Resolved(peer.RecvAsync(t.Context(), proto.Any(), make([]byte, 1))), "it follows no send")
	}
}

// afterVainLook returns a peer whose next receive would skip its look at the ring.
func afterVainLook(t *testing.T) (*harness, *ring) {
	b := newHarness(t)
	peer := b.accept()
	peer.RecvAsync(t.Context(), proto.Exact(99), nil)
	require.NoError(t, peer.Send(t.Context(), 0, nil))
	return b, peer
}

func TestAProbedMessageIsReceivedAtOnceAfterAVainLook(t *testing.T) {
	_, peer := afterVainLook(t)
	peer.send(1, 1)
	_, found, err := peer.TryProbe(proto.Exact(1))
	require.NoError(t, err)
	require.True(t, found)
	require.True(t, actors.Resolved(peer.RecvAsync(t.Context(), proto.Exact(1), make([]byte, 1))))
}

func TestAReceiveFailsAfterAVainLookAndTheEndpointsEnd(t *testing.T) {
	b, peer := afterVainLook(t)
	b.shared.ForceClose(peer.Endpoint, hwio.ErrClosed)
	b.run()
	_, err := peer.RecvAsync(t.Context(), proto.Any(), nil).Wait()
	require.ErrorIs(t, err, hwio.ErrClosed)
}

func TestReceivesOfQueuedMessagesPollForOthers(t *testing.T) {
	const queued = 900
	b := newHarness(t)
	peer := b.accept()
	peer.send(0, queued)
	b.run()
	other := peer.RecvAsync(t.Context(), proto.Exact(queued), make([]byte, 1))
	peer.send(queued, 1)
	for tag := range uint64(queued) {
		_, err := peer.Recv(t.Context(), proto.Exact(tag), make([]byte, 1))
		require.NoError(t, err)
	}
	require.True(t, actors.Resolved(other))
}

func TestReceivesThatTakeSeldomAreNotCountedOnToPoll(t *testing.T) {
	if runtime.NumCPU() == 1 {
		t.Skip("no caller is counted on")
	}
	eachReceiver(t, func(t *testing.T, b *harness, peer *ring, r *receiver) {
		r.group.Subscribe() // as a parked goroutine does
		defer r.group.Unsubscribe()
		for !peer.cq.Solo() {
			r.group.StoodIn()
		}
		for range 4 {
			time.Sleep(time.Millisecond) // the receiver's own work
			peer.send(0, 64)
			for range 64 {
				b.next(r, proto.Any())
			}
		}
		require.False(t, peer.cq.Solo())
	})
}
