package provider

import (
	"bytes"
	"io"
	"sync"
	"time"

	"github.com/tagwire/tagwire/hwio"
)

const (
	// capacity bounds the bytes in one direction. Past it, Post is full.
	capacity = 1 << 20
	// frameCost is what a frame counts beside its payload.
	frameCost = 64
	// pollFrames bounds the work of one Poll.
	pollFrames = 64
)

// conn is one end of a connection. The two ends share the lock.
type conn struct {
	mu   *sync.Mutex
	peer *conn

	inbox  []hwio.Frame // outlasts Close, for the Ledger
	queued int          // bytes in inbox
	closed bool
	tx, rx []byte // the latest tokens; the first ends sending, and the second delivery
	bell   *hwio.Bell
	armed  hwio.Interest
}

func newPair() (a, b *conn) {
	a = &conn{mu: new(sync.Mutex)}
	a.peer = &conn{mu: a.mu, peer: a}
	return a, a.peer
}

func (*conn) Caps() hwio.Caps {
	return hwio.Caps{
		Transport: transportName, MaxPayload: 64 << 10,
		Latency: 200 * time.Nanosecond, Overhead: 100 * time.Nanosecond, Bandwidth: 4e9,
	}
}

func (c *conn) Attach(bell *hwio.Bell) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bell = bell
	return nil
}

func (c *conn) Post(frames []hwio.Frame) (taken int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	to := c.peer
	if to.closed || c.tx != nil {
		return 0, io.EOF
	}
	for ; taken < len(frames) && to.queued < capacity; taken++ {
		f := frames[taken]
		to.inbox = append(to.inbox, hwio.Frame{Header: f.Header, Payload: bytes.Clone(f.Payload)})
		to.queued += frameCost + len(f.Payload)
	}
	to.wake()
	return taken, nil
}

// Abandon has nothing to undo, since Post takes a frame whole or not at all.
func (*conn) Abandon() {}

// Poll calls the sink without the lock, since the sink may post.
func (c *conn) Poll(sink hwio.Sink) (moved bool, err error) {
	for range pollFrames {
		f, ok, err := c.next()
		if !ok {
			return moved, err
		}
		if moved = true; !sink.Deliver(f.Header, f.Payload) {
			break
		}
	}
	return true, nil
}

func (c *conn) next() (f hwio.Frame, ok bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.rx != nil {
		return f, false, hwio.ErrClosed
	}
	if len(c.inbox) == 0 {
		if c.peer.closed {
			err = io.EOF
		}
		return f, false, err
	}
	f, c.inbox[0] = c.inbox[0], hwio.Frame{}
	c.inbox = c.inbox[1:]
	c.queued -= frameCost + len(f.Payload)
	c.peer.wake()
	return f, true, nil
}

func (c *conn) Arm(interest hwio.Interest) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.armed = interest
	return !c.ready()
}

// ready reports whether what the end is armed for has come about.
func (c *conn) ready() bool {
	return c.armed&hwio.Readable != 0 && (len(c.inbox) > 0 || c.peer.closed) ||
		c.armed&hwio.Writable != 0 && (c.peer.queued < capacity || c.peer.closed)
}

func (c *conn) wake() {
	if c.ready() {
		c.armed = 0
		c.bell.Ring()
	}
}

func (c *conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed, c.armed = true, 0
	c.peer.wake()
	return nil
}
