package wire

import (
	"bytes"
	"math"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/hwio"
)

func TestFramesSurviveAnyCutting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want, got []hwio.Frame
		for i, size := range rapid.SliceOfN(rapid.IntRange(0, MaxPayload), 0, 8).Draw(t, "sizes") {
			want = append(want, hwio.Frame{Header: rapid.Make[hwio.Header]().Draw(t, "header"), Payload: bytes.Repeat([]byte{byte(i)}, size)})
		}
		var in Inbox
		piece := make([]byte, rapid.IntRange(7, MaxPacket).Draw(t, "piece"))
		every := rapid.IntRange(1, 20).Draw(t, "pieces between polls")
		for n, cutter := 0, (Cutter{Frames: want}); len(cutter.Frames) > 0; n++ {
			require.NoError(t, in.Write(piece[:cutter.Read(piece)]))
			if in.Trim(); in.Ready() && (n%every == 0 || len(cutter.Frames) == 0) {
				frames := in.Take()
				for !frames.Empty() {
					header, payload := frames.Next()
					got = append(got, hwio.Frame{Header: header, Payload: bytes.Clone(payload)})
				}
				in.Recycle(&frames)
			}
		}
		require.Equal(t, want, got)
		in.Trim()
		require.Zero(t, in)
	})
}

func TestSteadyStreamDoesNotAllocate(t *testing.T) {
	var in Inbox
	piece, sent := make([]byte, MaxPacket), []hwio.Frame{{Payload: make([]byte, 100)}}
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		cutter := Cutter{Frames: sent}
		_ = in.Write(piece[:cutter.Read(piece)])
		frames := in.Take()
		frames.Next()
		in.Recycle(&frames)
	}))
}

func TestCreditBoundsAStreamAcrossTheWrap(t *testing.T) {
	const start = math.MaxUint32 - 100
	sender := Credit{sent: start, peerConsumed: start}
	receiver := Credit{received: start, consumed: start, announced: start}

	sender.Spend(Window)
	assert.Zero(t, sender.Available())
	require.NoError(t, receiver.Receive(Window))
	assert.ErrorIs(t, receiver.Receive(1), hwio.ErrProtocol)

	receiver.Consume(Window/4 - 1)
	assert.False(t, receiver.Owed())
	receiver.Consume(1)
	assert.True(t, receiver.Owed())
	require.NoError(t, sender.Grant(receiver.Announce()))
	assert.Equal(t, Window/4, sender.Available())
	assert.NoError(t, receiver.Receive(Window/4))

	assert.ErrorIs(t, sender.Grant(start), hwio.ErrProtocol, "credit taken back")
	assert.ErrorIs(t, sender.Grant(sender.sent+1), hwio.ErrProtocol, "credit in advance")
}

func gid(text string) [16]byte { return netip.MustParseAddr(text).As16() }

var (
	roce       = Address{Ethernet: true, Global: true, MTU: 3, Reads: 16, GID: gid("192.0.2.1"), Token: 5, QueuePair: QueuePair{Number: 17, PSN: 9}}
	infiniband = Address{MTU: 5, LID: 4, GID: gid("fe80::1"), QueuePair: QueuePair{Number: 17}}
)

func TestAddressMustNameOnePort(t *testing.T) {
	for _, want := range []Address{roce, infiniband} {
		got, err := ParseAddress(want.Append(nil))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for name, spoil := range map[string]func(*Address){
		"no queue pair":   func(a *Address) { a.QueuePair = QueuePair{} },
		"management":      func(a *Address) { a.Number = 1 },
		"multicast queue": func(a *Address) { a.Number = Mask24 },
		"long PSN":        func(a *Address) { a.PSN = Mask24 + 1 },
		"no MTU":          func(a *Address) { a.MTU = 0 },
		"huge MTU":        func(a *Address) { a.MTU = 6 },
		"no GID":          func(a *Address) { a.GID = [16]byte{} },
		"multicast GID":   func(a *Address) { a.GID = gid("ff02::1") },
		"broadcast":       func(a *Address) { a.GID = gid("255.255.255.255") },
		"no LID":          func(a *Address) { a.LID = 0 },
		"multicast LID":   func(a *Address) { a.LID = firstMulticastLID },
	} {
		a := infiniband
		spoil(&a)
		_, err := ParseAddress(a.Append(nil))
		assert.ErrorIs(t, err, hwio.ErrProtocol, name)
	}
}

func TestSourceIsComparedByValue(t *testing.T) {
	ipv4, grh := make([]byte, RouteHeader), make([]byte, RouteHeader)
	copy(ipv4[32:], roce.GID[12:])
	copy(grh[8:], infiniband.GID[:])

	assert.True(t, roce.Sent(17, 0, ipv4))
	assert.False(t, roce.Sent(18, 0, ipv4))
	assert.False(t, roce.Sent(17, 0, grh))
	assert.False(t, roce.Sent(17, 0, nil))

	assert.True(t, infiniband.Sent(17, 4, nil))
	assert.False(t, infiniband.Sent(17, 5, nil))
	assert.True(t, infiniband.Sent(17, 5, grh), "through a router")
	assert.False(t, infiniband.Sent(17, 4, ipv4))
}

func FuzzHandshake(f *testing.F) {
	f.Add(roce.Append(nil))
	f.Add(roce.QueuePair.Append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		if a, err := ParseAddress(b); err == nil {
			require.Equal(t, b, a.Append(nil))
		}
		if q, err := ParseQueuePair(b); err == nil {
			require.Equal(t, b, q.Append(nil))
		}
	})
}

func FuzzKey(f *testing.F) {
	key := Key{Address: 4096, Length: 10, Remote: 3, Access: hwio.ReadOnly}.Append(nil)
	for _, offset := range []int{0, 2, 3, -1, math.MaxInt} {
		f.Add(key, offset, uint16(8))
	}
	f.Add(Key{Address: math.MaxUint64, Length: 10, Access: hwio.ReadOnly}.Append(nil), 0, uint16(8))
	f.Fuzz(func(t *testing.T, b []byte, offset int, size uint16) {
		k, err := ParseKey(b, hwio.ReadOnly, offset, int(size))
		if err != nil {
			require.ErrorIs(t, err, hwio.ErrAccess)
			return
		}
		require.Equal(t, b, k.Append(nil))
		require.True(t, k.Access != hwio.Local && offset >= 0 && uint64(offset)+uint64(size) <= k.Length && k.Address+k.Length >= k.Address)
	})
}

func FuzzPackets(f *testing.F) {
	packet := make([]byte, 100)
	PutPacketHeader(packet, Data, 0)
	cutter := Cutter{Frames: []hwio.Frame{{Payload: []byte("abc")}, {Payload: make([]byte, 80)}}}
	cutter.Read(packet[PacketHeader:])
	f.Add(packet, packet)
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var in Inbox
		for _, b := range [][]byte{first, second} {
			p, err := ParsePacket(b)
			if err == nil {
				err = in.Write(p.Body)
			}
			if err != nil {
				require.ErrorIs(t, err, hwio.ErrProtocol)
			}
			frames := in.Take()
			for !frames.Empty() {
				_, payload := frames.Next()
				require.LessOrEqual(t, len(payload), MaxPayload)
			}
			in.Recycle(&frames)
		}
	})
}
