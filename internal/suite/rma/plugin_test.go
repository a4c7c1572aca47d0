package rma

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/faulty"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// lent is a size that goes by a loan, a mapping's crew or a device.
const lent = 256 << 10

// victim is a link whose initiator has a buggy transport.
type victim struct {
	*link
	bug  *buggy
	near *tagwire.Region // the initiator's
	far  *tagwire.Region // the target's
}

func newVictim(t *testing.T, s testutil.Setup, inner string, m maker, more ...tagwire.Option) *victim {
	v := &victim{link: &link{t: t, ctx: testutil.Context(t), make: m}, bug: newBuggy(t, inner)}
	opts := []tagwire.Option{
		tagwire.WithTransports(v.bug.Name()), tagwire.WithScheme(tagwire.SchemeGet), tagwire.WithRendezvousThreshold(lent / 2),
	}
	opts = append(opts, more...)
	v.initiator, v.target = s.Worker(t, append(opts, tagwire.WithTransports(v.bug.Name(), "tcp"))...), s.Worker(t, opts...)
	require.NoError(t, v.target.Handle(1, func(context.Context, *tagwire.Request) error { return nil }))
	v.ep, v.back = testutil.Connect(t, v.initiator, v.target)
	var err error
	v.near, err = m(v.initiator, lent, tagwire.ReadWrite)
	require.NoError(t, err)
	v.far = v.region(lent, tagwire.ReadWrite)
	return v
}

// The ways to reach a plug-in. Each returns once its operations have resolved.

func (v *victim) send() error {
	recv := v.back.RecvAsync(v.ctx, tagwire.Exact(1), make([]byte, lent))
	defer recv.Wait() //nolint:errcheck // it may have finished first
	return v.ep.Send(v.ctx, 1, v.near.Bytes())
}

// call announces its request when a lane delivers the answer to its query.
func (v *victim) call() error {
	_, err := v.ep.Call(v.ctx, 1, nil, v.near.Bytes())
	return err
}

func (v *victim) receive() error {
	return tagwire.WaitAll(v.back.SendAsync(v.ctx, 1, v.far.Bytes()), v.ep.RecvAsync(v.ctx, tagwire.Exact(1), make([]byte, lent)))
}

func (v *victim) put() error   { return v.ep.Put(v.ctx, v.far.Key(), 0, make([]byte, lent)) }
func (v *victim) serve() error { return v.back.Put(v.ctx, v.near.Key(), 0, make([]byte, lent)) }

func (v *victim) putAndRevoke() error {
	require.NoError(v.t, v.put())
	return v.far.Close()
}

func (v *victim) serveAndRevoke() error {
	require.NoError(v.t, v.serve())
	return v.near.Close()
}

func (v *victim) protocols() error {
	v.ep.Protocols()
	return nil
}

func (v *victim) scatter() error {
	remove, err := hwio.RegisterProvider(buggyProvider{v.bug})
	require.NoError(v.t, err)
	defer remove()
	return v.ep.PutBatch(v.ctx, []tagwire.Span{{Key: v.far.Key(), Data: v.near.Bytes()}})
}

// suffer arms a method, and checks that its panic costs the one endpoint.
func (v *victim) suffer(method string, reach func(*victim) error) {
	t := v.t
	healthy, bystander := testutil.Connect(t, v.initiator, testutil.Setup{Transport: "tcp"}.Worker(t))
	posted := v.ep.RecvAsync(v.ctx, tagwire.Exact(9), nil)
	v.bug.armed.Store(&method)

	if err := reach(v); err != nil {
		require.ErrorIs(t, err, tagwire.ErrPeerLost)
	}
	_, err := posted.Wait()
	require.ErrorIs(t, err, tagwire.ErrPeerLost)
	require.ErrorContains(t, err, bugText)
	<-v.ep.Done()
	<-v.back.Done()
	require.NoError(t, tagwire.WaitAll(bystander.SendAsync(v.ctx, 1, nil), healthy.RecvAsync(v.ctx, tagwire.Exact(1), nil)))
}

type panicCase struct {
	method, in string
	reach      func(*victim) error
}

func TestAPanicInALenderOrMapperCostsOneEndpoint(t *testing.T) {
	testutil.Need(t, "shm")
	for _, c := range []panicCase{
		{"CanLend", "protocols", (*victim).protocols},
		{"Lend", "send", (*victim).send},
		{"Lend", "call", (*victim).call},
		{"Loan.Ticket", "send", (*victim).send},
		{"Loan.Recall", "send", (*victim).send},
		{"Borrow", "receive", (*victim).receive},
		{"Borrowed.Commit", "receive", (*victim).receive},
		{"Borrowed.Close", "receive", (*victim).receive},
		{"Share", "serve", (*victim).serve},
		{"Map", "put", (*victim).put},
		{"Mapping.Bytes", "put", (*victim).put},
		{"Mapping.Live", "put", (*victim).put},
		{"Mapping.Close", "revoke", (*victim).putAndRevoke},
		{"ScatterPut", "batch", (*victim).scatter},
	} {
		t.Run(c.method+"/"+c.in, func(t *testing.T) {
			newVictim(t, testutil.Setup{Transport: "shm"}, "shm", (*tagwire.Worker).Alloc).suffer(c.method, c.reach)
		})
	}
}

func TestARegionIsMappedOnceThatIsPossibleAgain(t *testing.T) {
	testutil.Need(t, "shm")
	v := newVictim(t, testutil.Setup{Transport: "shm"}, "shm", (*tagwire.Worker).Alloc)
	mapped := func() bool {
		before := v.ep.Stats().Lanes[0].BytesSent
		require.NoError(t, v.put())
		return v.ep.Stats().Lanes[0].BytesSent-before < lent
	}
	v.bug.noDescriptors.Store(true)
	require.False(t, mapped())
	v.bug.noDescriptors.Store(false)
	wait.Until(t, testutil.Patience, "a put goes through a mapping", mapped)
}

func TestAPanicInADeviceCostsOneEndpoint(t *testing.T) {
	testutil.Need(t, "tcp")
	for _, c := range []panicCase{
		{"Expose", "send", (*victim).send},
		{"Expose", "call", (*victim).call},
		{"Expose", "serve", (*victim).serve},
		{"Window.Key", "send", (*victim).send},
		{"Window.Close", "send", (*victim).send},
		{"Window.Close", "revoke", (*victim).serveAndRevoke},
		{"Register", "put", (*victim).put},
		{"Register", "receive", (*victim).receive},
		{"Registration.Close", "put", (*victim).put},
		{"Registration.Close", "receive", (*victim).receive},
	} {
		t.Run(c.method+"/"+c.in, func(t *testing.T) {
			device := faulty.New(t, faulty.Options{Inner: "tcp", RDMA: true})
			newVictim(t, testutil.Setup{Transport: "tcp"}, device.Name(), register).suffer(c.method, c.reach)
			require.Zero(t, device.Pinned())
		})
	}
}

func TestAPanicInABinderLeavesNothingPinned(t *testing.T) {
	testutil.Need(t, "tcp")
	for _, c := range []panicCase{
		{"Bind", "send", (*victim).send},
		{"Bind", "serve", (*victim).serve},
		{"Window.Key", "send", (*victim).send},
		{"Window.Close", "send", (*victim).send},
		{"Window.Close", "revoke", (*victim).serveAndRevoke},
	} {
		t.Run(c.method+"/"+c.in, func(t *testing.T) {
			device := faulty.New(t, faulty.Options{Inner: "tcp", RDMA: true})
			v := newVictim(t, testutil.Setup{Transport: "tcp"}, device.Name(), register)
			v.bug.binds.Store(true)
			v.suffer(c.method, c.reach)
			require.Zero(t, device.Pinned())
		})
	}
}

func TestAPanicInNeedsFlushCostsOneEndpoint(t *testing.T) {
	testutil.Need(t, "tcp")
	receive := func(v *victim, buf []byte) error {
		first, second := buf[:lent], buf[lent:]
		sent := []tagwire.Future[tagwire.Info]{v.back.SendAsync(v.ctx, 1, v.far.Bytes()), v.back.SendAsync(v.ctx, 1, v.far.Bytes())}
		defer tagwire.WaitAll(sent...) //nolint:errcheck // they may have finished first
		return tagwire.WaitAll(v.ep.RecvAsync(v.ctx, tagwire.Exact(1), first), v.ep.RecvAsync(v.ctx, tagwire.Exact(1), second))
	}
	for name, c := range map[string]struct {
		scheme tagwire.Scheme
		fill   func(*victim, []byte) error
	}{
		"receive by get": {tagwire.SchemeGet, receive},
		"receive by put": {tagwire.SchemePut, receive},
		"get":            {tagwire.SchemeGet, func(v *victim, buf []byte) error { return v.ep.Get(v.ctx, v.far.Key(), 0, buf[:lent]) }},
	} {
		t.Run(name, func(t *testing.T) {
			device := faulty.New(t, faulty.Options{Inner: "tcp", RDMA: true})
			v := newVictim(t, testutil.Setup{Transport: "tcp"}, device.Name(), register, tagwire.WithScheme(c.scheme))
			memory := &buggyMemory{make([]byte, 2*lent), v.bug}
			remove, err := hwio.RegisterDetector(memory)
			require.NoError(t, err)
			defer remove()
			region, err := v.initiator.Register(memory.bytes, tagwire.Local)
			require.NoError(t, err)

			v.suffer("NeedsFlush", func(v *victim) error {
				err := c.fill(v, memory.bytes)
				require.Error(t, err, "the device may not see the data")
				return err
			})
			require.NoError(t, region.Close())
			require.Zero(t, device.Pinned())
		})
	}
}

func TestAProviderMayWriteAllOfALargeBatchItself(t *testing.T) {
	each(t, func(t *testing.T, l *link) {
		remove, err := hwio.RegisterProvider(new(scatterer))
		require.NoError(t, err)
		defer remove()
		r, data := l.region(lent, tagwire.ReadWrite), testutil.Pattern(1, lent)
		require.NoError(t, l.ep.Put(l.ctx, r.Key(), 0, nil)) // which maps it, if it can be
		require.NoError(t, l.ep.PutBatch(l.ctx, tile(r.Key(), data, lent/4)))
		testutil.SameBytes(t, data, l.contents(r))
	})
}
