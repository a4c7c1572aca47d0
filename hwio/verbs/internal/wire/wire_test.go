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
	"github.com/tagwire/tagwire/internal/testutil/property"
)

func TestFramesSurviveAnyCutting(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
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
	roce       = Port{Link: RoCE, Global: true, MTU: 3, Rail: 1, Distance: 2, Prefix: 24, PKey: 0xffff, Gigabits: 400, GID: gid("192.0.2.1")}
	infiniband = Port{MTU: 5, LID: 4, Prefix: 64, GID: gid("fe80::1")}
	efa        = Port{Link: EFA, Global: true, MTU: 5, GID: gid("fe80::2")}
	address    = Address{Reads: 16, Token: 5, AccessKey: 6, Mark: 7, QueuePair: QueuePair{Number: 17, PSN: 9, FlushKey: 8}}
)

func TestAddressMustNameOneQueuePair(t *testing.T) {
	for _, q := range []QueuePair{{}, {Number: 1}, {Number: Mask24}, {Number: 17, PSN: Mask24 + 1}} {
		_, err := ParseAddress(Address{QueuePair: q}.Append(nil), InfiniBand)
		assert.ErrorIs(t, err, hwio.ErrProtocol, "%+v", q)
	}
	got, err := ParseAddress(address.Append(nil), RoCE)
	require.NoError(t, err)
	assert.Equal(t, address, got)
	_, err = ParseAddress(Address{}.Append(nil), EFA)
	assert.NoError(t, err, "EFA numbers them from 0")
}

func TestPortsMustBeUnicast(t *testing.T) {
	want := []Port{roce, infiniband, efa}
	got, err := ParsePorts(AppendPorts(nil, want))
	require.NoError(t, err)
	assert.Equal(t, want, got)
	assert.Less(t, len(AppendPorts(nil, make([]Port, MaxPorts))), hwio.MaxLinkMessage)

	for name, spoil := range map[string]func(*Port){
		"unknown link":  func(p *Port) { p.Link = EFA + 1 },
		"no MTU":        func(p *Port) { p.MTU = 0 },
		"huge MTU":      func(p *Port) { p.MTU = 6 },
		"long prefix":   func(p *Port) { p.Prefix = 129 },
		"no GID":        func(p *Port) { p.GID = [16]byte{} },
		"multicast GID": func(p *Port) { p.GID = gid("ff02::1") },
		"broadcast":     func(p *Port) { p.GID, p.Prefix = gid("255.255.255.255"), 0 },
		"no LID":        func(p *Port) { p.LID = 0 },
		"multicast LID": func(p *Port) { p.LID = firstMulticastLID },
	} {
		p := infiniband
		spoil(&p)
		_, err := ParsePorts(AppendPorts(nil, []Port{roce, p}))
		assert.ErrorIs(t, err, hwio.ErrProtocol, name)
	}
}

func TestSourceIsComparedByValue(t *testing.T) {
	ipv4, grh := make([]byte, RouteHeader), make([]byte, RouteHeader)
	copy(ipv4[32:], roce.GID[12:])
	copy(grh[8:], infiniband.GID[:])

	assert.True(t, roce.Sent(0, ipv4))
	assert.False(t, roce.Sent(0, grh))
	assert.False(t, roce.Sent(0, nil))

	assert.True(t, infiniband.Sent(4, nil))
	assert.False(t, infiniband.Sent(5, nil))
	assert.True(t, infiniband.Sent(5, grh), "through a router")
	assert.False(t, infiniband.Sent(4, ipv4))
}

func FuzzHandshake(f *testing.F) {
	f.Add(AppendPorts(nil, []Port{roce, infiniband}))
	f.Add(address.QueuePair.Append(nil))
	f.Add(address.Append(nil))
	f.Add(SignalLimit(32).Append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		if ports, err := ParsePorts(b); err == nil {
			require.Equal(t, b, AppendPorts(nil, ports))
		}
		if a, err := ParseAddress(b, RoCE); err == nil {
			require.Equal(t, b, a.Append(nil))
		}
		if q, err := ParseQueuePair(b); err == nil {
			require.Equal(t, b, q.Append(nil))
		}
		if l, err := ParseSignalLimit(b); err == nil {
			require.Equal(t, b, l.Append(nil))
		}
	})
}

func FuzzKey(f *testing.F) {
	key := Key{Address: 4096, Length: 10, Access: hwio.ReadOnly, Shift: 3}.Append(nil, 3, 4)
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
		if size > 0 {
			_, end := k.At(offset + int(size) - 1)
			require.GreaterOrEqual(t, end, offset+int(size))
		}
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
