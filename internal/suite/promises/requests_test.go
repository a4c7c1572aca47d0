package promises

import (
	"context"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/rig"
	"github.com/tagwire/tagwire/proto"
)

// inSpace returns an eager message that is all meta.
func inSpace(space proto.Space, tag uint64, meta []byte) hwio.Frame {
	return hwio.Frame{Header: hwio.Header{Kind: proto.KindEager, Code: uint16(space), A: tag, Aux: uint32(len(meta))}, Payload: meta}
}

func callTo(handler uint32, number uint64) hwio.Frame {
	return inSpace(proto.Requests, number, proto.Request{Handler: handler}.Append(nil))
}

// onStream returns a frame of the liar's nth stream.
func onStream(kind uint8, n, b uint64, size int) hwio.Frame {
	return hwio.Frame{Header: hwio.Header{Kind: kind, A: uint64(proto.OwnStream(n)), B: b}, Payload: largeOfZeros[:size]}
}

func openStreams(count uint64) (list frames) {
	for n := range count {
		list = append(list, onStream(proto.KindOpen, n+1, 100, 0))
	}
	return list
}

var wantRequestCredit = with(signal(proto.KindStarved, uint64(proto.CreditFor(1))), func(h *hwio.Header) { h.Code = uint16(proto.Requests) })

var requestLies = []lie{
	{name: "a request cut short", frames: frames{inSpace(proto.Requests, 1, []byte{1})}, cause: "1 bytes of meta"},
	{name: "an endless time-out", frames: frames{inSpace(proto.Requests, 1, slices.Repeat([]byte{0xff}, 12))}, cause: "time-out"},
	{name: "a call's number used twice", frames: frames{callTo(1, 5), callTo(1, 5)}, cause: "call 5 after call 5"},
	{name: "an error reply cut short", frames: frames{inSpace(proto.Replies, 1, []byte{1})}, cause: "error reply"},
	{name: "an answer to no query", frames: frames{signal(proto.KindKnown, 3)}, cause: "handler 3"},
	{name: "a third answer", frames: frames{with(signal(proto.KindCancel, 1), func(h *hwio.Header) { h.Code = 2 })}, cause: "code 2"},

	{name: "a stream opened twice", frames: slices.Repeat(openStreams(1), 2), cause: "opened after"},
	{name: "a stream opened in our name", frames: frames{signal(proto.KindOpen, 2)}, cause: "opened after"},
	{name: "a backlog overrun", frames: openStreams(proto.StreamBacklog + 1), cause: "wait to be accepted"},
	{name: "accepting no stream", frames: frames{signal(proto.KindOpened, 2)}, cause: "than were opened"},
	{name: "a window taken back", frames: append(openStreams(1), onStream(proto.KindWindow, 1, 99, 0)), cause: "window fell"},
	{name: "no bytes", frames: append(openStreams(1), onStream(proto.KindBytes, 1, 0, 0)), cause: "0 bytes for a stream"},
	{name: "a window overrun", cause: "window has 0 left",
		frames: append(openStreams(1), slices.Repeat(frames{onStream(proto.KindBytes, 1, 0, proto.MinWindow/4)}, 5)...)},
}

func TestPromise7_ALieAboutCallsOrStreamsEndsThatOneConnection(t *testing.T) {
	eachTogether(t, func(t *testing.T, s rig.Setup) {
		w := s.Worker(t, trusting)
		ln, check := listen(t, w), witness(t, s, w)
		for _, c := range requestLies {
			t.Run(c.name, func(t *testing.T) {
				l := newLiar(t, s, ln)
				l.expect(proto.KindCredit)
				l.say(wantRequestCredit)
				l.expect(proto.KindCredit)
				l.say(c.frames...)
				requireViolation(t, ended(t, l.ep), c.cause)
			})
		}
		check()
	})
}

func TestPromise7_OddButHarmlessFramesChangeNothing(t *testing.T) {
	eachTogether(t, func(t *testing.T, s rig.Setup) {
		l := newLiar(t, s, listen(t, s.Worker(t, trusting)))
		l.expect(proto.KindCredit)
		l.say(wantRequestCredit)
		l.expect(proto.KindCredit)
		l.say(signal(proto.KindCancel, 9), inSpace(proto.Replies, 9, nil), onStream(proto.KindBytes, 9, 0, 1), onStream(proto.KindEnd, 9, 0, 0))

		l.say(callTo(77, 1)) // without asking first
		require.Contains(t, string(l.expect(proto.KindEager).Payload), "no handler for id 77")

		bytes := onStream(proto.KindBytes, 1, 0, 1)
		l.say(append(openStreams(1), bytes, onStream(proto.KindEnd, 1, 0, 0), bytes, signal(proto.KindQuery, 1<<32))...)
		require.Zero(t, l.expect(proto.KindKnown).Header.Code)
		conn, err := l.ep.Streams().Accept()
		require.NoError(t, err)
		got, err := io.ReadAll(conn)
		require.NoError(t, err)
		require.Len(t, got, 1, "bytes after the end")
		l.hangUp()
	})
}

func TestPromise1_ACallWhoseReplyIsWithdrawnFails(t *testing.T) {
	eachTogether(t, func(t *testing.T, s rig.Setup) {
		l := newLiar(t, s, listen(t, s.Worker(t, trusting)))
		call := l.ep.CallIntoAsync(context.Background(), 1, nil, nil, make([]byte, liarsSize))
		l.expect(proto.KindQuery)
		l.say(with(signal(proto.KindKnown, 1), func(h *hwio.Header) { h.Code = 1 }))
		l.expect(proto.KindStarved)
		l.say(with(signal(proto.KindCredit, 1<<20), func(h *hwio.Header) { h.Code = uint16(proto.Requests) }))
		number := l.expect(proto.KindEager).Header.A

		l.say((&proto.RTS{Space: proto.Replies, Tag: number, Transfer: 1, Size: liarsSize}).Frame(nil))
		l.expect(proto.KindRTR)
		l.say(inSpace(proto.Replies, number, nil), proto.Outcome{Transfer: 1, Status: proto.Withdrawn}.Frame(proto.KindWithdraw))
		require.ErrorIs(t, result(t, call), tagwire.ErrWithdrawn)
		l.hangUp()
	})
}
