package lane

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// pluginConn is a fakeConn with a device, whose operations the test ends.
type pluginConn struct {
	*fakeConn
	hwio.RDMA

	attachErr error
	buggy     string // the method that panics
	started   int
	failed    *hwio.Op // for the next Poll
}

func (c *pluginConn) call(method string) {
	if c.buggy == method {
		panic("a bug in " + method)
	}
}

func (c *pluginConn) Attach(bell *hwio.Bell) error {
	return errors.Join(c.fakeConn.Attach(bell), c.attachErr)
}

func (c *pluginConn) Poll(sink hwio.Sink) (bool, error) {
	op := c.failed
	if c.failed = nil; op != nil {
		sink.Complete(op, hwio.ErrAccess)
	}
	return op != nil, nil
}

func (c *pluginConn) Abandon()            { c.call("Abandon") }
func (c *pluginConn) Start(*hwio.Op)      { c.started++ }
func (c *pluginConn) Domain() hwio.Domain { return pluginDomain{c} }

// pluginDomain is its own registration.
type pluginDomain struct{ conn *pluginConn }

func (pluginDomain) Requires() hwio.MemoryFlags                        { return 0 }
func (d pluginDomain) Register(hwio.Memory) (hwio.Registration, error) { return d, nil }

func (d pluginDomain) Close() error {
	d.conn.call("Deregister")
	return nil
}

// newPluginRig has one lane, on c, which has no room.
func newPluginRig(t *testing.T, c *pluginConn) *rig {
	r := newRig(t, 0)
	ref, err := r.pool.Beside(r.shared.HostRef)
	require.NoError(t, err)
	c.fakeConn = new(fakeConn)
	r.do(func() { r.lanes, r.conns = []*Lane{Spawn(&r.shared, 0, ref, c)}, []*fakeConn{c.fakeConn} })
	return r
}

// write starts to stage and write a few bytes by RDMA.
func (r *rig) write() (started *transfer) {
	t := Transfer{
		Scheme: proto.Staged, Source: &Source{BufferRef: r.shared.Memory.Hold(noise(100))}, Keys: wire.Keys{[]byte("key")},
		Shares: []proto.Share{{Len: 100}}, Lanes: r.lanes, Owner: r,
	}
	r.do(func() { started = StartPut(t).(*transfer) })
	return started
}

func TestAConnectionThatFailedToAttachGetsNoOperation(t *testing.T) {
	c := &pluginConn{attachErr: errors.New("no descriptor")}
	r := newPluginRig(t, c)
	r.write()
	require.Zero(t, c.started)

	r.do(r.lanes[0].Close)
	require.Equal(t, []error{ErrLaneClosed}, r.results)
	require.Zero(t, r.shared.Memory.BounceBuffersInUse())
}

func TestAPanicAsAStripeEndsDoesNotLoseIt(t *testing.T) {
	for method, end := range map[string]func(r *rig, c *pluginConn){
		"Abandon": func(r *rig, _ *pluginConn) { r.do(r.put(proto.Staged, true, 100).Abort) },
		"Deregister": func(r *rig, c *pluginConn) {
			g := &r.write().stripes[0]
			r.do(g.Abort)
			c.failed = &g.op
			r.feed(0)
		},
	} {
		t.Run(method, func(t *testing.T) {
			c := &pluginConn{buggy: method}
			r := newPluginRig(t, c)
			end(r, c)
			require.Len(t, r.broken, 1)
			require.ErrorContains(t, r.broken[0], method)

			r.do(r.lanes[0].Close)
			require.Equal(t, []error{ErrAborted}, r.results)
			require.Zero(t, r.shared.Memory.BounceBuffersInUse())
		})
	}
}
