package promises

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/wait"
	"github.com/tagwire/tagwire/proto/wire"
)

type frames = []hwio.Frame

// lie is what no correct peer sends, after an honest start if it has one.
type lie struct {
	name   string
	start  func(*liar) future
	frames frames
	cause  string
	// framesOnly says that RDMA, whose writes a receiver cannot see, hides it.
	framesOnly bool
}

var (
	eager    = hwio.Frame{Header: hwio.Header{Kind: wire.KindEager, A: floodTag}, Payload: []byte("12345678")}
	offering = (*liar).offer
	asked    = (*liar).request
)

var lies = []lie{
	{name: "an unknown kind", frames: frames{signal(200, 0)}, cause: "kind 200"},
	{name: "an unknown space", frames: frames{with(eager, func(h *hwio.Header) { h.Code = 99 })}, cause: "space 99"},
	{name: "goodbye out of the blue", frames: frames{signal(wire.KindBye, 0)}, cause: "not closing"},
	{name: "a message after the last", frames: frames{signal(wire.KindFin, 0), eager}, cause: "after the sender's last"},

	// Lengths.
	{name: "more meta than payload", frames: frames{with(eager, func(h *hwio.Header) { h.Aux = 9 })}, cause: "9 bytes of meta"},
	{name: "frames longer than their message", cause: "bad length",
		frames: frames{with(eager, func(h *hwio.Header) { h.Aux, h.Flags = 1, wire.FlagFramed })}},
	{name: "an announcement cut short", frames: frames{signal(wire.KindRTS, 1)}, cause: "inside a size"},
	{name: "a negative size", frames: frames{rts(1, -1)}, cause: "out of range"},
	{name: "a request for too much", start: asked, frames: frames{rtr(1, 0, liarsSize+1)}, cause: "RTR for 102401 bytes"},
	{name: "a count of too much", start: offering, frames: frames{atp(1, math.MaxUint64)}, cause: "ATP for"},
	{name: "a count of what was not sent", start: offering, framesOnly: true,
		frames: frames{chunk(1, 0, 100), atp(1, liarsSize)}, cause: "100 landed"},

	// Offsets.
	{name: "a request from the middle", start: asked, frames: frames{rtr(1, 10, 10)}, cause: "at 10"},
	{name: "data past the end", start: offering, frames: frames{chunk(1, liarsSize-99, 100)}, cause: "at offset 102301"},
	{name: "data before the start", start: offering, frames: frames{chunk(1, math.MaxUint64-9, 20<<10)}, cause: "at offset"},
	{name: "one piece over and over", start: offering, framesOnly: true, cause: "gaps",
		frames: append(slices.Repeat(frames{chunk(1, 0, liarsSize/4)}, 4), atp(1, liarsSize))},

	// Ids.
	{name: "an id used twice", frames: frames{rts(5, 1), rts(5, 1)}, cause: "transfer 5 announced after 5"},
	{name: "a request for nothing announced", start: asked, frames: frames{rtr(2, 0, 1)}, cause: "transfer 2"},
	{name: "thanks for nothing announced", start: asked, frames: frames{signal(wire.KindATS, 2)}, cause: "transfer 2"},
	{name: "a count of nothing announced", start: offering, frames: frames{atp(2, 1)}, cause: "transfer 2"},
	{name: "data of nothing announced", start: offering, frames: frames{chunk(2, 0, 1)}, cause: "transfer 2"},
	{name: "a withdrawal of nothing announced", frames: frames{signal(wire.KindWithdraw, 2)}, cause: "transfer 2"},
	{name: "a count of another part", start: offering, cause: "part 3",
		frames: frames{with(atp(1, 1), func(h *hwio.Header) { h.Aux = 3 })}},
	{name: "agreement to no withdrawal", start: asked, cause: "never made",
		frames: frames{wire.Outcome{Transfer: 1, Status: wire.Withdrawn}.Frame(wire.KindATS)}},
	{name: "an answer to no flush", frames: frames{signal(wire.KindFlushed, 1)}, cause: "flush 1"},

	// Credit.
	{name: "spending more than was granted", frames: slices.Repeat(frames{eager}, 1025), cause: "bytes of credit"},
	{name: "returning more than was granted", frames: frames{signal(wire.KindReturn, 1<<40)}, cause: "credit returned"},
	{name: "taking a grant back", frames: frames{signal(wire.KindCredit, 2), signal(wire.KindCredit, 1)}, cause: "credit fell"},
	{name: "needing more than any message", frames: frames{signal(wire.KindStarved, 1<<40)}, cause: "asks for credit"},
}

func hasRDMA(s testutil.Setup) bool { return s.Transport != "shm" && s.Transport != "tcp" }

func requireViolation(t testing.TB, err error, cause string) {
	t.Helper()
	requireLost(t, err)
	require.ErrorIs(t, err, tagwire.ErrProtocol)
	require.ErrorContains(t, err, cause)
}

func TestPromise7_ALieEndsThatOneConnectionWithItsCause(t *testing.T) {
	eachTogether(t, func(t *testing.T, s testutil.Setup) {
		w := s.Worker(t, trusting)
		ln, check := listen(t, w), witness(t, s, w)
		for _, c := range lies {
			if c.framesOnly && hasRDMA(s) {
				continue
			}
			t.Run(c.name, func(t *testing.T) {
				l := newLiar(t, s, ln)
				var pending future
				if c.start != nil {
					pending = c.start(l)
				}
				l.say(c.frames...)
				requireViolation(t, ended(t, l.ep), c.cause)
				if c.start != nil {
					requireLost(t, result(t, pending))
				}
			})
		}
		check()
	})
}

func TestPromise6_AnnouncementsAreBoundedInCountAndMemory(t *testing.T) {
	s := testutil.Setup{Transport: testutil.Transports()[0]}
	l := newLiar(t, s, listen(t, s.Worker(t, trusting)))
	before := heap()
	batch := make(frames, 256)
	for id := uint64(0); id < wire.MaxAnnounced; l.say(batch...) {
		for i := range batch {
			batch[i], id = (&wire.RTS{Tag: id, Transfer: id + 1, Size: 1 << 40}).Frame(nil), id+1
		}
	}
	_, err := l.ep.Probe(testutil.Context(t), tagwire.Exact(wire.MaxAnnounced-1))
	require.NoError(t, err)
	require.Less(t, heap()-before, 48<<20)

	l.say(rts(wire.MaxAnnounced+1, 1))
	requireViolation(t, ended(t, l.ep), "more than 65536")
}

func TestPromise6_APeerThatAsksAndNeverReadsIsThrownOut(t *testing.T) {
	for _, transport := range testutil.Transports() {
		s := testutil.Setup{Transport: transport}
		w := s.Worker(t, trusting)
		require.NoError(t, w.Discard(testutil.Context(t), tagwire.Exact(1)))
		l := newLiar(t, s, listen(t, w))
		l.deaf = true
		batch := make(frames, 256)
		for id := uint64(1); l.ep.Err() == nil; {
			// The liar's own count would include what sockets hold, and what a closing one discards.
			lane := l.ep.Stats().Lanes[0]
			require.Less(t, lane.FramesReceived, lane.FramesSent+1<<19, "the worker keeps every answer")
			for i := range batch {
				batch[i], id = rts(id, 1), id+1
			}
			if !l.say(batch...) {
				break
			}
		}
		requireViolation(t, ended(t, l.ep), "unread")
	}
}

// keepAlive answers nothing, but keeps the liar from being silent, until it is lost.
func (l *liar) keepAlive() {
	l.until(func() bool {
		time.Sleep(settle)
		return !l.say(signal(wire.KindPing, 0))
	})
}

func TestPromise1_APeerThatWithholdsAMatchedMessageIsLost(t *testing.T) {
	t.Parallel()
	eachTogether(t, func(t *testing.T, s testutil.Setup) {
		l := newLiar(t, s, listen(t, s.Worker(t, tagwire.WithPeerTimeout(brief/2))))
		recv := l.offer()
		l.say(chunk(1, 0, 100))
		l.keepAlive()
		requireLost(t, result(t, recv))
		require.ErrorContains(t, ended(t, l.ep), "no progress")
	})
}

func TestPromise7_AHugeAnnouncementCostsNothing(t *testing.T) {
	eachTogether(t, func(t *testing.T, s testutil.Setup) {
		ctx, cancel := context.WithCancel(testutil.Context(t))
		defer cancel()
		l := newLiar(t, s, listen(t, s.Worker(t, trusting)))
		in := l.ep.Inbox(ctx, tagwire.Any())
		l.say(rts(1, 1<<30+1))
		require.Zero(t, wait.Receive(t, soon, in.C))
		require.ErrorIs(t, in.Err(), tagwire.ErrTooLarge)
		require.ErrorContains(t, in.Err(), "1073741825 bytes")
	})
}
