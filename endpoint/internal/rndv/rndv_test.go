package rndv

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"

	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/endpoint/internal/matchtest"
	"github.com/tagwire/tagwire/endpoint/internal/route"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/config"
	"github.com/tagwire/tagwire/internal/testutil/testmem"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// harness is an engine with no lanes. The test plays the peer.
type harness struct {
	matchtest.Host
	t      *testing.T
	engine Engine
	peers  [wire.Spaces]match.Peer

	unannounced int
	lost        error
	finished    []error
}

var errRefused = errors.New("refused")

func (h *harness) Unannounced(_ wire.Space, weight int)      { h.unannounced += weight }
func (h *harness) Lose(cause error)                          { h.lost = cause }
func (h *harness) Finished(err error)                        { h.finished = append(h.finished, err) }
func (*harness) Readers(int) []*lane.Lane                    { return nil }
func (*harness) RefusalError(wire.Space, wire.Outcome) error { return errRefused }
func (*harness) OnLargeReply(*Recv) error                    { return nil }
func (*harness) MayHold(*lane.Packet) bool                   { return false }
func (*harness) Aborting() bool                              { return false }
func (*harness) BudgetStalled(string)                        {}
func (*harness) AwaitsPeer() (uint64, bool)                  { return 0, false }

// framesOnly is a connection that is only asked what it can do.
type framesOnly struct{ hwio.Conn }

func (framesOnly) Caps() hwio.Caps {
	return hwio.Caps{MaxPayload: 1 << 20, Latency: 1000, Bandwidth: 1 << 30}
}

func newHarness(t *testing.T, bounces int64) *harness {
	env, cfg := matchtest.New(t), config.Default()
	h := &harness{Host: matchtest.Host{Env: env}, t: t}
	env.InitPeer(&h.peers[wire.Tags], wire.Tags, nil)
	h.peers[wire.Tags].Accept()
	h.engine.Wiring = Wiring{
		Host: h, Ref: env.Ref, Config: &cfg, Log: env.Log, Peers: &h.peers, Copier: env.Matcher.Copier,
		Routes: new(route.New(env.Ref, []hwio.Conn{framesOnly{}}, 0, &cfg, env.Log)),
		Lanes:  &lane.Shared{Memory: env.Memory}, BounceQuota: semaphore.NewWeighted(bounces),
	}
	env.OnMessage = func(message any) {
		switch m := message.(type) {
		case match.Matched:
			h.engine.OnMatched(m)
		case match.Refused:
			h.engine.OnRefused(m)
		case Message:
			h.engine.OnMessage(m)
		}
	}
	return h
}

func random(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return data
}

func (h *harness) feed(f hwio.Frame) error {
	_, err := h.engine.OnFrame(f.Header, f.Payload)
	return err
}

// announce posts a receive into buf, and announces a message of that size to it.
func (h *harness) announce(size int, buf []byte) *matchtest.Recv {
	require.NoError(h.t, h.feed((&wire.RTS{Transfer: 1, Size: size}).Frame(nil)))
	r := h.Recv(&h.peers[wire.Tags], proto.Any(), buf)
	h.Run()
	return r
}

func (h *harness) device(size int) *testmem.Buffer {
	buffer := testmem.NewDevice(h.t).Alloc(h.t, size, 0)
	_, err := h.Memory.Register(buffer.Bytes(), hwio.Local)
	require.NoError(h.t, err)
	return buffer
}

// put answers the oldest frame, an RTR, with its part of data. No copy runs.
func (h *harness) put(data []byte) wire.RTR {
	h.t.Helper()
	f := h.Posted[0]
	h.Posted = h.Posted[1:]
	require.EqualValues(h.t, wire.KindRTR, f.Header.Kind)
	rtr, err := wire.ParseRTR(f.Header, f.Payload)
	require.NoError(h.t, err)
	recvTarget, err := h.engine.Lanes.RecvTargets.Enter(lane.PartID{Transfer: 1, Part: rtr.Part}, 0, rtr.Len)
	require.NoError(h.t, err)
	recvTarget.Write(0, data[rtr.Offset:][:rtr.Len])
	recvTarget.Count(0, rtr.Len)
	recvTarget.Leave()
	require.NoError(h.t, h.feed(hwio.Frame{Header: hwio.Header{Kind: wire.KindATP, A: 1, Aux: rtr.Part, B: uint64(rtr.Len)}}))
	return rtr
}

func (h *harness) putAll(data []byte) {
	for len(h.Posted) > 0 && h.Posted[0].Header.Kind == wire.KindRTR {
		h.put(data)
		h.Run()
	}
}

func TestHostMemoryTakesOnePartWithNoConfirmation(t *testing.T) {
	h, data := newHarness(t, MaxWorkerBounces), random(1<<20)
	buf := make([]byte, len(data))
	r := h.announce(len(data), buf)
	require.False(t, h.put(data).Confirm)
	require.Equal(t, len(data), r.Info.Len)
	require.True(t, bytes.Equal(data, buf))
	require.Empty(t, h.Posted)
	require.False(t, h.engine.Busy())
}

func TestOnlyTheCopyLaneTouchesADeviceWithOrWithoutStagingBuffers(t *testing.T) {
	for bounces, partSize := range map[int64]int{MaxWorkerBounces: proto.FragmentSize, 0: spareBytes} {
		h, data := newHarness(t, bounces), random(3<<20+5)
		buffer := h.device(len(data))
		r := h.announce(len(data), buffer.Bytes())
		require.Equal(t, partSize, h.put(data).Len)
		require.Zero(t, buffer.Copies())

		h.Run()
		h.putAll(data)
		require.True(t, r.Done)
		require.NoError(t, r.Err)
		require.True(t, bytes.Equal(data, buffer.Read()))
		require.EqualValues(t, wire.KindATS, h.Posted[0].Header.Kind)
		require.Zero(t, h.Memory.BounceBuffersInUse())
	}
}

func TestAReceiveKeepsItsBufferUntilTheCopyLaneHasFinished(t *testing.T) {
	h, data := newHarness(t, MaxWorkerBounces), random(3<<20)
	r := h.announce(len(data), h.device(len(data)).Bytes())
	h.put(data)
	h.engine.End(hwio.ErrPeerLost)
	h.engine.Sweep()
	require.False(t, r.Done)
	require.True(t, h.engine.Busy())

	h.Run()
	require.ErrorIs(t, r.Err, hwio.ErrPeerLost)
	require.False(t, h.engine.Busy())
	require.Zero(t, h.Memory.BounceBuffersInUse())
}

func TestAMessageOutlastsAReceiveThatIsCancelledDuringACopy(t *testing.T) {
	h, data := newHarness(t, MaxWorkerBounces), random(3<<20)
	r := h.announce(len(data), h.device(len(data)).Bytes())
	h.put(data)
	r.Cancel(context.Canceled)
	h.Tick()
	require.False(t, r.Done)

	h.put(data)
	h.Run()
	require.ErrorIs(t, r.Err, context.Canceled)
	h.putAll(data)
	buf := make([]byte, len(data))
	require.Equal(t, len(data), h.Recv(nil, proto.Any(), buf).Info.Len)
	require.True(t, bytes.Equal(data, buf))
}

func TestAFailedCopyFailsBothEnds(t *testing.T) {
	h, data := newHarness(t, MaxWorkerBounces), random(1000)
	buffer, broken := h.device(len(data)), errors.New("broken")
	buffer.FailAfter(0, broken)
	r := h.announce(len(data), buffer.Bytes())
	h.putAll(data)
	require.ErrorIs(t, r.Err, broken)
	outcome, err := wire.ParseOutcome(h.Posted[0].Header, h.Posted[0].Payload)
	require.NoError(t, err)
	require.Equal(t, wire.Failed, outcome.Status)
}

func TestAPeerThatNeverSendsItsPartIsLost(t *testing.T) {
	h := newHarness(t, MaxWorkerBounces)
	h.announce(100, make([]byte, 100))
	for range stallTimeouts {
		require.NoError(t, h.lost)
		h.Tick()
		h.Run()
	}
	require.ErrorContains(t, h.lost, "no progress")
}

func TestASendEndsAsItsATSSays(t *testing.T) {
	for status, want := range map[wire.Status]error{wire.Done: nil, wire.Dropped: errRefused} {
		h := newHarness(t, 0)
		h.engine.Announce(h, wire.RTS{}, &lane.Source{BufferRef: h.Memory.Hold(make([]byte, 100))}, false)
		require.EqualValues(t, wire.KindRTS, h.Posted[0].Header.Kind)
		require.ErrorIs(t, h.feed(wire.Outcome{Transfer: 2}.Frame(wire.KindATS)), hwio.ErrProtocol)
		require.ErrorIs(t, h.feed((&wire.RTR{Transfer: 1, Len: 101}).Frame(nil)), hwio.ErrProtocol)

		require.NoError(t, h.feed(wire.Outcome{Transfer: 1, Status: status}.Frame(wire.KindATS)))
		require.Equal(t, []error{want}, h.finished)
		require.Equal(t, wire.Weight(0), h.unannounced)
		require.False(t, h.engine.Busy())
	}
}
