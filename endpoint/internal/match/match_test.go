package match_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/endpoint/internal/matchtest"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/race"
	"github.com/tagwire/tagwire/internal/testutil/testmem"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

func accepted(e *matchtest.Env) *match.Peer {
	p := new(match.Peer)
	e.InitPeer(p, wire.Tags, nil)
	p.Accept()
	return p
}

func deliver(t *testing.T, p *match.Peer, tag uint64, payload string) {
	t.Helper()
	_, err := p.Deliver(hwio.Header{Kind: wire.KindEager, A: tag}, []byte(payload))
	require.NoError(t, err)
}

func announce(t *testing.T, p *match.Peer, id uint64, size int) *match.Announcement {
	t.Helper()
	a := new(match.Announcement)
	require.NoError(t, p.Announce(a, &wire.RTS{Tag: id, Transfer: id, Size: size}))
	require.True(t, a.Offer())
	return a
}

func TestTheOldestReceiveGetsAMessageWhetherOrNotItNamesThePeer(t *testing.T) {
	e := matchtest.New(t)
	p, other := accepted(e), accepted(e)
	wrongPeer, wrongTag := e.Recv(other, proto.Any(), nil), e.Recv(p, proto.Exact(2), nil)
	anyPeer, named := e.Recv(nil, proto.Exact(1), nil), e.Recv(p, proto.Any(), nil)

	deliver(t, p, 1, "")
	require.Equal(t, match.Info{Tag: 1, From: p}, anyPeer.Info)
	require.False(t, named.Done)
	deliver(t, p, 1, "")
	require.True(t, named.Done)
	require.False(t, wrongPeer.Done || wrongTag.Done)
}

func TestNothingMatchesBeforeAccept(t *testing.T) {
	e, p := matchtest.New(t), new(match.Peer)
	e.InitPeer(p, wire.Tags, nil)
	r := e.Recv(nil, proto.Any(), nil)
	deliver(t, p, 1, "")
	require.False(t, r.Done)
	p.Accept()
	require.True(t, r.Done)
}

func TestAMessageIsScatteredOrTruncated(t *testing.T) {
	e := matchtest.New(t)
	p := accepted(e)
	head, tail := make([]byte, 2), make([]byte, 4)
	deliver(t, p, 1, "hello")
	require.NoError(t, e.Recv(p, proto.Any(), head, nil, tail).Err)
	require.Equal(t, "he"+"llo\x00", string(head)+string(tail))

	r := e.Recv(p, proto.Any(), head, tail)
	deliver(t, p, 1, "too long")
	require.ErrorIs(t, r.Err, hwio.ErrTruncated)
	require.Equal(t, 8, r.Info.Len)
}

func TestACopyToADeviceIsLeftToTheCopyLane(t *testing.T) {
	e, buffer := matchtest.New(t), testmem.NewDevice(t).Alloc(t, 5, 0)
	_, err := e.Memory.Register(buffer.Bytes(), hwio.Local)
	require.NoError(t, err)
	p := accepted(e)
	r := e.Recv(p, proto.Any(), buffer.Bytes())
	deliver(t, p, 1, "hello")
	require.Zero(t, buffer.Copies())

	r.Cancel(context.Canceled) // too late
	require.False(t, r.Done)
	e.Run()
	require.True(t, r.Done)
	require.NoError(t, r.Err)
	require.Equal(t, "hello", string(buffer.Read()))
}

func TestASenderGetsOnlyTheCreditThatReceivesHaveFreed(t *testing.T) {
	e := matchtest.New(t)
	p, fit := accepted(e), wire.InitialCredit/wire.CreditFor(0)
	for range fit {
		deliver(t, p, 1, "")
	}
	_, err := p.Deliver(hwio.Header{Kind: wire.KindEager}, nil)
	require.ErrorIs(t, err, hwio.ErrProtocol)
	require.Equal(t, wire.InitialCredit, p.HeldBytes())

	require.NoError(t, p.OnCredit(hwio.Header{Kind: wire.KindStarved, A: wire.InitialCredit + 1}))
	e.Run()
	require.Empty(t, e.Posted, "its window cannot grow")
	unmatched := e.Recv(p, proto.Exact(2), nil)
	e.Run()
	require.False(t, unmatched.Done)
	require.EqualValues(t, wire.KindWant, e.Posted[0].Header.Kind, "the message may be behind the others")

	for range fit {
		e.Recv(p, proto.Exact(1), nil)
		e.Run()
	}
	last := e.Posted[len(e.Posted)-1].Header
	require.EqualValues(t, wire.KindCredit, last.Kind)
	require.InDelta(t, 2*wire.InitialCredit, last.A, wire.InitialCredit/4)
}

func TestAWithdrawalPutsItsReceiveBackInItsPlace(t *testing.T) {
	e := matchtest.New(t)
	var matched []match.Matched
	e.OnMessage = func(message any) {
		if m, ok := message.(match.Matched); ok {
			matched = append(matched, m)
		}
	}
	p := accepted(e)
	older, newer := e.Recv(p, proto.Any(), make([]byte, 100)), e.Recv(p, proto.Any(), nil)
	a := announce(t, p, 1, 100)
	e.Run()
	require.Len(t, matched, 1)
	require.Equal(t, 100, matched[0].Target().Len())

	a.Conclude(nil, hwio.ErrWithdrawn)
	deliver(t, p, 2, "")
	require.EqualValues(t, 2, older.Info.Tag)
	require.False(t, newer.Done)
}

func TestAReceiveThatGivesWayKeepsItsPeersOrder(t *testing.T) {
	e := matchtest.New(t)
	slow, quick := accepted(e), accepted(e)
	r := e.Recv(nil, proto.Any(), make([]byte, 100))
	a := announce(t, slow, 1, 100)
	deliver(t, slow, 2, "")
	_, contested := a.ReviewReceive(true)
	require.False(t, contested, "only its own peer has more")

	deliver(t, quick, 3, "")
	_, contested = a.ReviewReceive(true)
	require.True(t, contested)
	a.Release(false)
	require.EqualValues(t, 3, r.Info.Tag)
	require.False(t, e.Recv(nil, proto.Any(), make([]byte, 100)).Done, "2 must not overtake 1")
	a.Retry()
	require.True(t, a.IsMatched())
}

func TestAnEndedPeerCountsUntilItsLastMessageIsTaken(t *testing.T) {
	const remains = 10_000
	e := matchtest.New(t)
	p := accepted(e)
	deliver(t, p, 1, "")
	p.Disconnect(hwio.ErrPeerClosed, remains)
	require.Equal(t, remains+wire.CreditFor(0), e.Budget.Used())
	require.ErrorIs(t, e.Recv(p, proto.Exact(2), nil).Err, hwio.ErrPeerClosed)

	require.Equal(t, p, e.Recv(p, proto.Exact(1), nil).Info.From)
	peers, _ := e.Matcher.Usage()
	require.Zero(t, peers)
	require.Zero(t, e.Budget.Used())
}

func TestAnUnexpectedMessageAllocatesNothing(t *testing.T) {
	if race.Enabled {
		t.Skip("pools drop items under the race detector")
	}
	e := matchtest.New(t)
	p, buf := accepted(e), make([]byte, 8)
	scope := match.Scope{Matcher: &e.Matcher}
	require.Zero(t, testing.AllocsPerRun(100, func() {
		_, err := p.Deliver(hwio.Header{Kind: wire.KindEager}, buf)
		if info, _ := scope.TakeNow(proto.Any(), buf, match.ToCaller, false); err != nil || info.From != p {
			t.Error("the message was lost", err)
		}
	}))
}

// leftArriving returns a peer's large message that a receive has left waiting for a buffer of
// the library's, and that nothing has sought since.
func leftArriving(t *testing.T, e *matchtest.Env) *match.Announcement {
	e.Recv(nil, proto.Exact(100), make([]byte, 1<<20))
	a := announce(t, accepted(e), 100, 1<<20)
	a.Release(true)
	wanted, _, _ := a.ReviewBuffered()
	require.True(t, wanted)
	return a
}

// Otherwise it loses its place in the wait for the budget, and never waits long enough to insist.
func TestALargeMessageIsSoughtByEachRecvMessageThatPassesIt(t *testing.T) {
	e := matchtest.New(t)
	a, other, scope := leftArriving(t, e), accepted(e), match.Scope{Matcher: &e.Matcher}
	for tag := range uint64(40) {
		deliver(t, other, tag, "")
		info, _ := scope.TakeNow(proto.Any(), nil, match.ToLibrary, false)
		require.Equal(t, match.Info{Tag: tag, From: other}, info)
		wanted, _, _ := a.ReviewBuffered()
		require.True(t, wanted, "after message %d", tag)
	}
}

func TestAReceiveWithItsOwnBufferKeepsNoMessageWaitingForTheLibrarys(t *testing.T) {
	e := matchtest.New(t)
	a, scope := leftArriving(t, e), match.Scope{Matcher: &e.Matcher}
	info, _ := scope.TakeNow(proto.Any(), make([]byte, 1<<20), match.ToCaller, false)
	require.Nil(t, info.From)
	_, unbuffered, _ := a.ReviewBuffered()
	require.True(t, unbuffered)
}
