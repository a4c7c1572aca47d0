package arq

import (
	"bufio"
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/hwio/verbs/internal/wire"
	"github.com/tagwire/tagwire/internal/testutil/property"
)

const hop = 50 * time.Microsecond

// network joins two flows, in simulated time.
type network struct {
	t   require.TestingT
	now time.Duration
	// delays says when the copies of the nth datagram arrive: none if it is lost.
	delays func(n int) []time.Duration
	frame  int // in packets

	flows             [2]*Flow
	pushed, delivered [2]int // by sender
	flying            []datagram
	emitted, carrying int // datagrams; those with a packet
}

type datagram struct {
	to    int
	at    time.Duration
	bytes []byte
}

// newNetwork starts the sequence numbers where they soon wrap.
func newNetwork(t require.TestingT, delays func(n int) []time.Duration) *network {
	n := &network{t: t, delays: delays, frame: 1, now: 1}
	for i := range n.flows {
		n.flows[i] = NewFlow(7)
		n.flows[i].out.base, n.flows[i].in.expected = math.MaxUint32-20, math.MaxUint32-20
	}
	return n
}

func perfect(int) []time.Duration { return []time.Duration{hop} }

func numbered(n int) []byte { return bytes.Repeat(order.AppendUint16(nil, uint16(n)), 1+n%9) }

// run has each side send that many packets in all, and stops when both are idle.
func (n *network) run(counts [2]int) {
	for steps := 0; ; steps++ {
		require.Less(n.t, steps, 1_000_000, "no end")
		next := Never
		for side, f := range n.flows {
			f.Expire(n.now)
			n.emit(side)
			for n.pushed[side] < counts[side] {
				packets := min(n.frame, counts[side]-n.pushed[side])
				if !f.HasRoom(0, packets) {
					break
				}
				n.post(side, packets)
			}
			next = min(next, f.Deadline())
		}
		slices.SortStableFunc(n.flying, func(a, b datagram) int { return cmp.Compare(a.at, b.at) })
		switch {
		case len(n.flying) > 0 && n.flying[0].at <= next:
			n.arrive()
		case next != Never:
			n.now = next
		default:
			require.Equal(n.t, counts, n.delivered)
			require.True(n.t, n.flows[0].Settled() && n.flows[1].Settled())
			return
		}
	}
}

// post sends a frame, and checks that the flow holds none of it back.
func (n *network) post(side, packets int) {
	f, before := n.flows[side], n.carrying
	for range packets {
		f.Push(copy(f.Buffer(), numbered(n.pushed[side])))
		n.pushed[side]++
	}
	n.emit(side)
	require.Equal(n.t, packets, n.carrying-before)
}

func (n *network) emit(side int) {
	for f := n.flows[side]; f.Pending(); n.emitted++ {
		b := make([]byte, 64)
		if b = b[:f.Emit(b, n.now)]; len(b) > HeaderSize {
			n.carrying++
		}
		for _, delay := range n.delays(n.emitted) {
			n.flying = append(n.flying, datagram{1 - side, n.now + delay, b})
		}
	}
}

func (n *network) arrive() {
	d := n.flying[0]
	n.flying, n.now = n.flying[1:], d.at
	require.NoError(n.t, n.flows[d.to].Receive(d.bytes, n.now, func(packet []byte) {
		require.Equal(n.t, numbered(n.delivered[1-d.to]), packet)
		n.delivered[1-d.to]++
	}))
}

func TestEveryPacketArrivesOnceAndInOrder(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		loss, repeat := rapid.Float64Range(0, 0.6).Draw(t, "loss"), rapid.Float64Range(0, 0.3).Draw(t, "repeat")
		jitter := rapid.Int64Range(1, int64(50*time.Millisecond)).Draw(t, "jitter")
		n := newNetwork(t, func(int) (delays []time.Duration) {
			for more := random.Float64() >= loss; more; more = random.Float64() < repeat {
				delays = append(delays, hop+time.Duration(random.Int64N(jitter)))
			}
			return delays
		})
		n.frame = rapid.IntRange(1, Window).Draw(t, "frame")
		n.run([2]int{rapid.IntRange(0, 300).Draw(t, "there"), rapid.IntRange(0, 300).Draw(t, "back")})
		for _, f := range n.flows {
			require.Zero(t, f.out.packets, "an idle flow holds packets")
			require.Zero(t, f.in.early, "an idle flow holds packets")
		}
	})
}

func TestPerfectNetworkRepeatsNothing(t *testing.T) {
	n := newNetwork(t, perfect)
	n.run([2]int{1000, 0})
	assert.Equal(t, 1000, n.carrying)
	assert.LessOrEqual(t, n.emitted-n.carrying, 1000/ackEvery+1, "acknowledgements")
}

func TestOneLossCostsOneRepeatAndNoTimeOut(t *testing.T) {
	n := newNetwork(t, func(i int) []time.Duration { return perfect(i)[:min(1, max(i-5, 5-i))] })
	n.run([2]int{40, 0})
	assert.Equal(t, 41, n.carrying)
	assert.Less(t, n.now, minTimeout)
}

func TestSilenceSlowsTheRepeats(t *testing.T) {
	var n *network
	n = newNetwork(t, func(i int) []time.Duration {
		if n.now < 10*time.Second {
			return nil
		}
		return perfect(i)
	})
	n.run([2]int{Window, 0})
	assert.Less(t, n.carrying, 3*Window+30*minLimit)
	assert.Less(t, n.now, 10*time.Second+2*maxTimeout)
}

func TestCongestionWindowDecidesWhetherAFrameStarts(t *testing.T) {
	n := newNetwork(t, perfect)
	f := n.flows[0]
	f.out.limit = minLimit
	n.post(0, minLimit-2)
	assert.True(t, f.HasRoom(1, Window-minLimit+2))
	assert.False(t, f.HasRoom(1, Window-minLimit+3), "past the window")
	assert.False(t, f.HasRoom(2, 3), "behind frames that fill the congestion window")

	f.Expire(f.Deadline())
	assert.False(t, f.HasRoom(0, 1), "before the repeats")
}

func forge(sequence, expected uint32, held uint64, body ...byte) []byte {
	b := order.AppendUint32(order.AppendUint32(make([]byte, 8), sequence), expected)
	return append(order.AppendUint64(b, held), body...)
}

// halfSent returns a flow that has pushed four packets and sent two.
func halfSent() *Flow {
	f := NewFlow(0)
	for i := range 4 {
		f.Push(copy(f.Buffer(), numbered(i)))
	}
	for range 2 {
		f.Emit(make([]byte, 64), 1)
	}
	return f
}

func TestImpossibleDatagramsAreViolations(t *testing.T) {
	for name, b := range map[string][]byte{
		"acknowledges too much": forge(0, 3, 0),
		"holds too much":        forge(0, 0, 4),
		"holds what it expects": forge(0, 0, 1),
		"beyond the window":     forge(Window, 0, 0, 1),
	} {
		assert.ErrorIs(t, halfSent().Receive(b, 2, nil), hwio.ErrProtocol, name)
	}
}

func FuzzReceive(f *testing.F) {
	f.Add(forge(0, 1, 0, 9), forge(2, 0, 2, 9), forge(1, 2, 0, 9))
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		flow, now := halfSent(), time.Duration(1)
		for _, b := range [][]byte{first, second, third} {
			if _, ok := Token(b); !ok {
				continue
			}
			if err := flow.Receive(b, now, func(packet []byte) { require.NotEmpty(t, packet) }); err != nil {
				require.ErrorIs(t, err, hwio.ErrProtocol)
			}
			now += maxTimeout
			flow.Expire(now)
			flow.Emit(make([]byte, HeaderSize+wire.MaxPacket), now)
			require.True(t, flow.out.count >= 0 && flow.out.count <= 4)
		}
	})
}

func TestSavedDatagramsDeliverWhatWasLostOrNeverSent(t *testing.T) {
	sender, receiver := NewFlow(7), NewFlow(7)
	for i := range 5 {
		if sender.Push(copy(sender.Buffer(), numbered(i))); i < 3 {
			sender.Emit(make([]byte, 64), 1)
		}
	}
	require.Equal(t, 5, sender.Unsaved())
	saved := bufio.NewReader(bytes.NewReader(sender.Save(nil)))
	assert.Zero(t, sender.Unsaved())
	assert.Empty(t, sender.Save(nil), "each is saved once")

	delivered := 0
	for range 5 {
		datagram, err := ReadSaved(saved)
		require.NoError(t, err)
		require.NoError(t, receiver.Receive(datagram, 2, func(packet []byte) {
			assert.Equal(t, numbered(delivered), packet)
			delivered++
		}))
	}
	assert.Equal(t, 5, delivered)
	ack := make([]byte, HeaderSize)
	require.NoError(t, sender.Receive(ack[:receiver.Emit(ack, 2)], 3, nil))
	assert.True(t, sender.Settled())

	_, err := ReadSaved(bufio.NewReader(bytes.NewReader([]byte{0xff, 0xff})))
	assert.ErrorIs(t, err, hwio.ErrProtocol)
}
