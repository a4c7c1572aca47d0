package rpc

import (
	"context"
	"errors"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/endpoint/internal/rndv"
	"github.com/tagwire/tagwire/internal/seqmap"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto/wire"
)

// Client is an endpoint's unresolved calls, and what it knows of the peer's handlers. It
// and its calls belong to the endpoint's turn.
type Client struct {
	// These never change.
	Host       Host
	Ref        *actors.Ref // the endpoint's actor
	Copier     *lane.Copier
	MaxMessage int

	open      seqmap.Map[*Call]
	last      uint64
	copies    int // replies that the copy lane has
	directory directory
}

// Call is the caller's side of a call. It resolves when three things hold: its outcome is
// known, its request is back from the lanes, and no reply is moving.
type Call struct {
	// The caller sets these, before Start.
	Target    lane.Source // for the reply; the call releases it
	Allocates bool        // the reply gets a new buffer, in place of Target
	Pooled    bool        // that buffer is one to be released
	Owner     Owner

	// Buffer has the reply of a Pooled call that has succeeded.
	Buffer *match.Buffer

	client    *Client
	number    uint64
	sending   bool
	receiving *rndv.Recv
	copying   bool // the copy lane has the reply
	exposed   bool // the peer may have the request
	decided   bool
	abandoned bool // it was decided here, so the peer needs to be told
	size      int
	data      []byte
	err       error
}

// Owner is the operation that a [Call] is part of.
type Owner interface {
	// Resolved runs once, and the call may be reused from then on. Data is an allocated
	// reply, and size the length of any.
	Resolved(size int, data []byte, err error)
}

// Start returns the number of a call whose request is about to be sent.
func (cl *Client) Start(c *Call) uint64 {
	cl.last++
	c.client, c.number, c.sending = cl, cl.last, true
	cl.open.Add(c.number, c)
	return c.number
}

// Sending reports whether the request has yet to come back from the lanes.
func (c *Call) Sending() bool { return c.sending }

// Receiving reports whether the reply is on its way to its buffer.
func (c *Call) Receiving() bool { return c.receiving != nil || c.copying }

// Sent takes the request back. Announced says that the peer may know of it despite err.
func (c *Call) Sent(announced bool, err error) {
	c.sending, c.exposed = false, err == nil || announced
	if err != nil {
		c.abandon(err)
	}
	c.resolveIfDone()
}

// Cancel ends the call with err. If it is Sending, the caller then withdraws the request.
func (c *Call) Cancel(err error) {
	if r := c.receiving; r != nil {
		c.decide(err)
		r.Refuse(wire.Done, "") // which resolves it
		return
	}
	c.abandon(err)
	c.resolveIfDone()
}

// decide fixes the outcome, unless that has been done.
func (c *Call) decide(err error) {
	if !c.decided {
		c.decided, c.err = true, err
	}
}

func (c *Call) abandon(err error) {
	if !c.decided && !c.Receiving() {
		c.decide(err)
		c.abandoned = true
	}
}

func (c *Call) resolveIfDone() {
	if !c.decided || c.sending || c.Receiving() {
		return
	}
	if c.abandoned && c.exposed {
		signal(c.client.Host, wire.KindCancel, errors.Is(c.err, context.DeadlineExceeded), c.number)
	}
	c.client.open.Remove(c.number)
	c.Target.Release()
	if c.err != nil {
		c.data = nil
	}
	c.Owner.Resolved(c.size, c.data, c.err)
}

// Fail fails the calls, past a number, that have had no reply.
func (cl *Client) Fail(after uint64, err error) {
	for _, number := range cl.open.Keys() {
		if c := cl.open.Get(number); c != nil && number > after && !c.Receiving() {
			c.decide(err)
			c.resolveIfDone()
		}
	}
}

// Copying reports whether the copy lane has a reply, which Fail leaves alone.
func (cl *Client) Copying() bool { return cl.copies > 0 }
