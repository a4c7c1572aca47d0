// Package faulty is a transport for tests. It wraps a real one, records what
// crosses it, and lets a test delay or fail any of that. It can also add RDMA,
// done in software between two workers of this process.
package faulty

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

// Action is something that a connection does.
type Action string

// The actions.
const (
	Post     Action = "post"     // sends a frame
	Arrive   Action = "arrive"   // delivers a frame or a signal
	Lend     Action = "lend"     // makes a loan, beside software RDMA
	Borrow   Action = "borrow"   // reads part of a loan, on any lane
	Register Action = "register" // registers or exposes memory, in software RDMA
	Read     Action = "read"     // starts an RDMA read
	Write    Action = "write"    // starts an RDMA write
	Flush    Action = "flush"    // starts an RDMA flush
	Signal   Action = "signal"   // starts a fenced signal
	Close    Action = "close"    // closes the connection
)

// Event is one action of one connection.
type Event struct {
	Action  Action
	Dialler bool
	Lane    int
	Header  hwio.Header // of a frame or a signal
	Len     int         // bytes
}

// Hook runs before an action, on the goroutine that does it, and perhaps more
// than once for a frame. It may block or panic. An error fails the action, for
// Post, Borrow and the actions of software RDMA.
type Hook func(Event) error

// Options shape a [Tap].
type Options struct {
	// Inner names the transport to wrap.
	Inner string
	// RDMA adds one-sided operations, and Signals fenced signals too. A write
	// completes at once, but lands only at its lane's next flush or signal.
	RDMA, Signals bool
	// Lends keeps the loans of Inner beside those operations.
	Lends bool
	// Bandwidths, if set, are what the lanes state, in bytes a second.
	Bandwidths []float64
}

// Tap is a registered transport. Its methods are safe from any goroutine.
type Tap struct {
	opts   Options
	name   string
	inner  hwio.Transport
	hook   atomic.Pointer[Hook]
	fabric fabric

	mu     sync.Mutex
	events []Event
}

var serial atomic.Int64

// New registers a transport until the test ends. Only a worker that names it
// uses it.
func New(tb testing.TB, opts Options) *Tap {
	tb.Helper()
	t := &Tap{opts: opts, name: fmt.Sprintf("tap%d", serial.Add(1))}
	known := append(hwio.Transports(), sideSocket{})
	i := slices.IndexFunc(known, func(k hwio.Transport) bool { return k.Name() == opts.Inner })
	require.NotEqual(tb, -1, i, "no transport %q to wrap", opts.Inner)
	t.inner = known[i]
	remove, err := hwio.RegisterTransport(t)
	require.NoError(tb, err)
	tb.Cleanup(remove)
	return t
}

// Name is the name for WithTransports.
func (t *Tap) Name() string { return t.name }

// SetHook replaces the hook. Nil removes it.
func (t *Tap) SetHook(hook Hook) { t.hook.Store(&hook) }

// Take returns the events since the last call. Those of one side are in order.
func (t *Tap) Take() []Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	events := t.events
	t.events = nil
	return events
}

func (t *Tap) consult(e Event) error {
	if hook := t.hook.Load(); hook != nil && *hook != nil {
		return (*hook)(e)
	}
	return nil
}

func (t *Tap) record(e Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events = append(t.events, e)
}

// attempt consults the hook, and records e whatever it says.
func (t *Tap) attempt(e Event) error {
	err := t.consult(e)
	t.record(e)
	return err
}

// Open implements hwio.Transport.
func (t *Tap) Open(opts hwio.Options) (hwio.Interface, error) {
	inner, err := t.inner.Open(opts)
	if err != nil {
		return nil, err
	}
	return &opened{inner, t}, nil
}

type opened struct {
	hwio.Interface
	tap *Tap
}

func (o *opened) Attributes() hwio.Attributes {
	attributes := o.Interface.Attributes()
	attributes.Rank = -1
	return attributes
}

func (o *opened) Connect(ctx context.Context, link hwio.Link) (hwio.Conn, error) {
	inner, err := o.Interface.Connect(ctx, link)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: inner, tap: o.tap, dialler: link.Dialler(), lane: link.Lane()}
	if o.tap.opts.RDMA && o.tap.opts.Lends {
		return &softLenderConn{newSoftConn(c, link.Secret()), inner.(hwio.Lender)}, nil
	} else if o.tap.opts.RDMA {
		return newSoftConn(c, link.Secret()), nil
	}
	switch inner := inner.(type) {
	case hwio.Lender:
		return &lenderConn{c, inner}, nil
	case hwio.RDMA:
		return &rdmaConn{c, inner}, nil
	}
	return c, nil
}
