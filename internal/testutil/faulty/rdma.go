package faulty

import (
	"bytes"
	"errors"
	"sync"

	"github.com/tagwire/tagwire/hwio"
)

// ErrHang is what a hook returns to make an operation of software RDMA never complete.
var ErrHang = errors.New("tap: the operation hangs")

// ErrLate is what a hook joins to its error to hold that failure back until the connection
// starts its next operation.
var ErrLate = errors.New("tap: the operation fails late")

// fabric is what the connections of software RDMA share.
type fabric struct {
	mu      sync.Mutex // guards the shared fields of every softConn too
	ends    map[end]*softConn
	windows map[string]*window
	keys    int
	pinned  int // registrations not yet closed
}

type end struct {
	secret  [32]byte
	dialler bool
}

// Pinned counts the registrations and windows of software RDMA that are open.
func (t *Tap) Pinned() int {
	t.fabric.mu.Lock()
	defer t.fabric.mu.Unlock()
	return t.fabric.pinned + len(t.fabric.windows)
}

// softConn adds one-sided operations to a connection.
type softConn struct {
	*conn
	fabric *fabric
	peer   end

	completions []completion
	late        []completion // see ErrLate
	unlanded    []hwio.Op    // writes, each with a copy of its bytes

	// Shared with the peer.
	bell    *hwio.Bell // nil unless it is attached and open
	signals []hwio.Header
}

// softLenderConn has loans too.
type softLenderConn struct {
	*softConn
	hwio.Lender
}

func (c *softLenderConn) Lend(m hwio.Memory) (hwio.Loan, error) {
	c.tap.record(c.event(Lend, hwio.Header{}, len(m.Bytes)))
	return c.Lender.Lend(m)
}

type completion struct {
	op  *hwio.Op
	err error
}

func newSoftConn(inner *conn, secret [32]byte) *softConn {
	f := &inner.tap.fabric
	c := &softConn{conn: inner, fabric: f, peer: end{secret, !inner.dialler}}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ends == nil {
		f.ends, f.windows = make(map[end]*softConn), make(map[string]*window)
	}
	f.ends[end{secret, inner.dialler}] = c
	return c
}

func (c *softConn) setBell(bell *hwio.Bell) {
	c.fabric.mu.Lock()
	defer c.fabric.mu.Unlock()
	c.bell = bell
}

func (c *softConn) Attach(bell *hwio.Bell) error {
	c.setBell(bell)
	return c.conn.Attach(bell)
}

func (c *softConn) Close() error {
	c.setBell(nil)
	return c.conn.Close()
}

func (c *softConn) Arm(interest hwio.Interest) bool {
	c.fabric.mu.Lock()
	idle := len(c.completions) == 0 && len(c.signals) == 0
	c.fabric.mu.Unlock()
	return idle && c.conn.Arm(interest)
}

func (c *softConn) Poll(s hwio.Sink) (bool, error) {
	c.fabric.mu.Lock()
	completions, signals := c.completions, c.signals
	c.completions, c.signals = nil, nil
	c.fabric.mu.Unlock()
	for _, done := range completions {
		s.Complete(done.op, done.err)
	}
	for _, h := range signals {
		sink{s, c.conn}.Deliver(h, nil)
	}
	moved, err := c.conn.Poll(s)
	return moved || len(completions)+len(signals) > 0, err
}

func (c *softConn) CanSignal() bool { return c.tap.opts.Signals }

func (c *softConn) Start(op *hwio.Op) {
	c.completions, c.late = append(c.completions, c.late...), nil
	switch err := c.starting(op); {
	case errors.Is(err, ErrHang):
	case errors.Is(err, ErrLate):
		c.late = append(c.late, completion{op, err})
	case err != nil:
		c.completions = append(c.completions, completion{op, err})
	default:
		c.completions = append(c.completions, completion{op, c.perform(op)})
	}
}

func (c *softConn) perform(op *hwio.Op) error {
	f := c.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case op.Kind == hwio.OpSignal && !c.CanSignal():
		return hwio.ErrUnsupported
	case op.Kind == hwio.OpFlush || op.Kind == hwio.OpSignal:
		c.land(op)
		return nil
	case op.Registration == nil:
		return errors.New("tap: the local memory is not registered")
	case op.Kind == hwio.OpWrite:
		c.unlanded = append(c.unlanded, hwio.Op{Local: bytes.Clone(op.Local), Key: op.Key, Offset: op.Offset})
		_, err := f.reach(op, hwio.ReadWrite)
		return err
	}
	source, err := f.reach(op, hwio.ReadOnly)
	copy(op.Local, source)
	return err
}

// land makes the earlier writes visible, and then passes on a signal.
func (c *softConn) land(op *hwio.Op) {
	for _, write := range c.unlanded {
		target, _ := c.fabric.reach(&write, hwio.ReadWrite) // lost, if its window has closed since
		copy(target, write.Local)
	}
	c.unlanded = nil
	if peer := c.fabric.ends[c.peer]; op.Kind == hwio.OpSignal {
		peer.signals = append(peer.signals, op.Header) // even if its lane has yet to attach
		if peer.bell != nil {
			peer.bell.Ring()
		}
	}
}
