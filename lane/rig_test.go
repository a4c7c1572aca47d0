package lane

import (
	"log/slog"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/memh"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const peerTimeout = 8 * time.Second

// rig is a host and its lanes, on fake time and in one goroutine. The test plays
// the peer. Lane 0 shares the host's turn, and the others have their own.
type rig struct {
	shared Shared
	pool   *actors.Pool
	lanes  []*Lane
	conns  []*fakeConn

	now    time.Duration
	timers []*timer

	heard   []hwio.Header // by the host
	broken  []error
	results []error // of transfers
}

func newRig(t *testing.T, lanes int) *rig {
	r := new(rig)
	var err error
	r.pool, err = actors.NewPool(actors.PoolOptions{CQs: 1, Clock: r})
	require.NoError(t, err)
	host, err := r.pool.Shared()
	require.NoError(t, err)
	r.shared = Shared{Host: r, HostRef: host, Memory: memh.NewTable(nil), PeerTimeout: peerTimeout, Logger: slog.New(slog.DiscardHandler)}
	host.Spawn(nil, r)
	for i := range lanes {
		ref, err := r.pool.Beside(host)
		if i > 0 {
			ref, err = r.pool.Bulk(i)
		}
		require.NoError(t, err)
		conn := &fakeConn{room: math.MaxInt}
		r.do(func() {
			r.lanes, r.conns = append(r.lanes, Spawn(&r.shared, i, ref, conn)), append(r.conns, conn)
		})
	}
	t.Cleanup(func() {
		for _, l := range r.lanes {
			l.Close()
		}
		r.do(host.Stop)
		r.pool.Close()
		require.NoError(t, r.shared.Memory.Close())
	})
	return r
}

// do runs f under the host's turn, and then every CQ until all are idle.
func (r *rig) do(f func()) {
	r.shared.HostRef.Tell(f)
	r.run()
}

func (r *rig) run() {
	for busy := true; busy; {
		busy = slices.ContainsFunc(r.pool.CQs(), (*actors.CQ).Step)
	}
}

// feed has frames arrive on a lane.
func (r *rig) feed(lane int, frames ...hwio.Frame) {
	c := r.conns[lane]
	c.input = append(c.input, frames...)
	c.bell.Ring()
	r.run()
}

func (r *rig) makeRoom(lane, frames int) {
	r.conns[lane].room = frames
	r.feed(lane)
}

func (r *rig) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case func():
		m()
	case *Forwarded:
		r.Frame(m.Header, m.Payload)
		m.Free()
	case *Sent:
		m.Sender.Returned(true)
	case *Unsent:
		m.Sender.Returned(false)
	case Done:
		m.Handle()
	case Broken:
		r.broken = append(r.broken, m.Err)
	case *actors.Crashed:
		panic(m.Stack)
	}
}

func (r *rig) Frame(h hwio.Header, _ []byte) (more bool) {
	r.heard = append(r.heard, h)
	return true
}

func (r *rig) Transferred(_ TransferHandle, err error) { r.results = append(r.results, err) }

func (*rig) Place(hwio.Header, int) []byte { return nil }
func (*rig) Placed(hwio.Header, bool)      {}

type timer struct {
	at time.Duration
	f  func() // nil once stopped or run
}

func (r *rig) Now() time.Duration { return r.now }

func (r *rig) AfterFunc(d time.Duration, f func()) func() bool {
	t := &timer{r.now + d, f}
	r.timers = append(r.timers, t)
	return func() (stopped bool) {
		stopped, t.f = t.f != nil, nil
		return stopped
	}
}

// jump moves the clock in one step, and runs the timers that are then due.
func (r *rig) jump(d time.Duration) {
	r.now += d
	for _, t := range slices.Clone(r.timers) {
		if f := t.f; f != nil && t.at <= r.now {
			t.f = nil
			f()
		}
	}
	r.run()
}

// fakeConn is a socket with room for so many frames.
type fakeConn struct {
	bell      *hwio.Bell
	room      int
	input     []hwio.Frame
	err       error // follows input
	output    []hwio.Frame
	batches   []int // how many frames each Post took
	abandoned int
	closed    bool
}

func (*fakeConn) Caps() hwio.Caps { return hwio.Caps{MaxPayload: hwio.MinPayload, Syscalls: true} }

func (c *fakeConn) Attach(bell *hwio.Bell) error {
	c.bell = bell
	return nil
}

func (c *fakeConn) Post(frames []hwio.Frame) (int, error) {
	taken := min(len(frames), c.room)
	for _, f := range frames[:taken] {
		c.output = append(c.output, hwio.Frame{Header: f.Header, Payload: slices.Clone(f.Payload)})
	}
	if c.room -= taken; taken > 0 {
		c.batches = append(c.batches, taken)
	}
	return taken, nil
}

func (c *fakeConn) Abandon() { c.abandoned++ }

func (c *fakeConn) Poll(sink hwio.Sink) (bool, error) {
	if len(c.input) == 0 {
		return false, c.err
	}
	f := c.input[0]
	c.input = c.input[1:]
	sink.Deliver(f.Header, f.Payload)
	return true, nil
}

func (c *fakeConn) Arm(interest hwio.Interest) bool {
	return (interest&hwio.Readable == 0 || len(c.input) == 0) && (interest&hwio.Writable == 0 || c.room == 0)
}

func (c *fakeConn) Close() error {
	c.closed = true
	return nil
}

// kinds lists the kinds of the frames that have left, with each run as one.
func (c *fakeConn) kinds() (kinds []uint8) {
	for _, f := range c.output {
		kinds = append(kinds, f.Header.Kind)
	}
	return slices.Compact(kinds)
}

func frame(kind uint8, a uint64) hwio.Frame { return hwio.Frame{Header: hwio.Header{Kind: kind, A: a}} }
