package rma

import (
	"context"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

const bugText = "the plug-in has a bug"

// buggy is a transport that wraps another. At a dialler, one method beyond frames
// panics, every time from when it is armed. Those that free something do so first.
type buggy struct {
	hwio.Transport
	armed atomic.Pointer[string]
	// noDescriptors fails Map at a dialler, without a panic.
	noDescriptors atomic.Bool
	// binds has a dialler's device grant access by Bind.
	binds atomic.Bool
}

func newBuggy(t *testing.T, inner string) *buggy {
	known := hwio.Transports()
	b := &buggy{Transport: known[slices.IndexFunc(known, func(k hwio.Transport) bool { return k.Name() == inner })]}
	remove, err := hwio.RegisterTransport(b)
	require.NoError(t, err)
	t.Cleanup(remove)
	return b
}

func (b *buggy) reach(method string) {
	if armed := b.armed.Load(); armed != nil && *armed == method {
		panic(bugText)
	}
}

func (*buggy) Name() string { return "buggy" }

func (b *buggy) Open(opts hwio.Options) (hwio.Interface, error) {
	inner, err := b.Transport.Open(opts)
	return buggyInterface{inner, b}, err
}

type buggyInterface struct {
	hwio.Interface
	bug *buggy
}

func (i buggyInterface) Attributes() hwio.Attributes {
	attributes := i.Interface.Attributes()
	attributes.Rank = -1
	return attributes
}

func (i buggyInterface) Connect(ctx context.Context, link hwio.Link) (hwio.Conn, error) {
	conn, err := i.Interface.Connect(ctx, link)
	if err != nil || !link.Dialler() {
		return conn, err
	}
	if rdma, ok := conn.(hwio.RDMA); ok {
		return buggyRDMA{conn, rdma, i.bug}, nil
	}
	return buggyLender{conn, conn.(hwio.Lender), conn.(hwio.Mapper), i.bug}, nil
}

type buggyLender struct {
	hwio.Conn
	lender hwio.Lender
	mapper hwio.Mapper
	bug    *buggy
}

func (c buggyLender) CanLend(mapped bool) error {
	c.bug.reach("CanLend")
	return c.lender.CanLend(mapped)
}

func (c buggyLender) Lend(m hwio.Memory) (hwio.Loan, error) {
	c.bug.reach("Lend")
	loan, err := c.lender.Lend(m)
	if err != nil {
		return nil, err
	}
	return buggyLoan{loan, c.bug}, nil
}

func (c buggyLender) Borrow(ticket []byte, size int) (hwio.Borrowed, error) {
	c.bug.reach("Borrow")
	borrowed, err := c.lender.Borrow(ticket, size)
	return buggyBorrowed{borrowed, c.bug}, err
}

func (c buggyLender) Share(s hwio.Segment, access hwio.Access) ([]byte, error) {
	c.bug.reach("Share")
	return c.mapper.Share(s, access)
}

func (c buggyLender) Map(handle []byte) (hwio.Mapping, error) {
	if c.bug.reach("Map"); c.bug.noDescriptors.Load() {
		return nil, syscall.EMFILE
	}
	mapping, err := c.mapper.Map(handle)
	return buggyMapping{mapping, c.bug}, err
}

type buggyLoan struct {
	hwio.Loan
	bug *buggy
}

func (l buggyLoan) Ticket() []byte { l.bug.reach("Loan.Ticket"); return l.Loan.Ticket() }
func (l buggyLoan) Recall() bool   { defer l.bug.reach("Loan.Recall"); return l.Loan.Recall() }

type buggyBorrowed struct {
	hwio.Borrowed
	bug *buggy
}

func (b buggyBorrowed) Commit() bool { b.bug.reach("Borrowed.Commit"); return b.Borrowed.Commit() }
func (b buggyBorrowed) Close()       { b.Borrowed.Close(); b.bug.reach("Borrowed.Close") }

type buggyMapping struct {
	hwio.Mapping
	bug *buggy
}

func (m buggyMapping) Bytes() []byte { m.bug.reach("Mapping.Bytes"); return m.Mapping.Bytes() }
func (m buggyMapping) Live() bool    { m.bug.reach("Mapping.Live"); return m.Mapping.Live() }
func (m buggyMapping) Close()        { m.Mapping.Close(); m.bug.reach("Mapping.Close") }

type buggyRDMA struct {
	hwio.Conn
	hwio.RDMA
	bug *buggy
}

func (c buggyRDMA) Domain() hwio.Domain { return buggyDomain{c.RDMA.Domain(), c.bug} }

func (c buggyRDMA) Expose(m hwio.Memory, access hwio.Access) (hwio.Window, error) {
	c.bug.reach("Expose")
	window, err := c.RDMA.Expose(asHost(m), access)
	return buggyWindow{window, c.bug}, err
}

func (c buggyRDMA) Binds(hwio.Memory) bool { return c.bug.binds.Load() }

func (c buggyRDMA) Bind(_ hwio.Registration, m hwio.Memory, access hwio.Access) (hwio.Window, bool, error) {
	c.bug.reach("Bind")
	window, err := c.Expose(m, access)
	return window, false, err
}

type buggyWindow struct {
	hwio.Window
	bug *buggy
}

func (w buggyWindow) Key() []byte  { w.bug.reach("Window.Key"); return w.Window.Key() }
func (w buggyWindow) Close() error { defer w.bug.reach("Window.Close"); return w.Window.Close() }

type buggyDomain struct {
	hwio.Domain
	bug *buggy
}

func (d buggyDomain) Register(m hwio.Memory) (hwio.Registration, error) {
	d.bug.reach("Register")
	registration, err := d.Domain.Register(asHost(m))
	return buggyRegistration{registration, d.bug}, err
}

type buggyRegistration struct {
	hwio.Registration
	bug *buggy
}

func (r buggyRegistration) Close() error {
	defer r.bug.reach("Registration.Close")
	return r.Registration.Close()
}

// buggyMemory is a detector, and its one allocation, which is really on the host.
type buggyMemory struct {
	bytes []byte
	bug   *buggy
}

func (m *buggyMemory) Detect(buf []byte) (hwio.Allocation, error) {
	if &buf[0] != &m.bytes[0] {
		return nil, nil
	}
	return m, nil
}

func (*buggyMemory) Name() string                       { return "buggy" }
func (*buggyMemory) Kind() hwio.MemoryKind              { return "buggy" }
func (*buggyMemory) Flags() hwio.MemoryFlags            { return hwio.Registrable }
func (*buggyMemory) CopyToHost(dst, src []byte) error   { copy(dst, src); return nil }
func (*buggyMemory) CopyFromHost(dst, src []byte) error { copy(dst, src); return nil }
func (m *buggyMemory) NeedsFlush() bool                 { m.bug.reach("NeedsFlush"); return false }
func (*buggyMemory) FlushWrites() error                 { return nil }

// asHost lets software RDMA pin a buggyMemory.
func asHost(m hwio.Memory) hwio.Memory {
	m.Kind = hwio.Host
	return m
}

// buggyProvider scatters nothing.
type buggyProvider struct{ bug *buggy }

func (buggyProvider) Name() string                             { return "buggy" }
func (buggyProvider) Capabilities(hwio.Conn) hwio.Capabilities { return hwio.CanScatter }

func (p buggyProvider) ScatterPut(hwio.Conn, hwio.Target, []hwio.Piece) error {
	p.bug.reach("ScatterPut")
	return nil
}
