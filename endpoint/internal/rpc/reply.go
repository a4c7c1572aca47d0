package rpc

import (
	"errors"
	"fmt"

	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/endpoint/internal/rndv"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/scratch"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto/wire"
)

// callFor returns the call that wants the payload of a reply, or nil. It ends a call that
// the reply fails. Its error is a violation.
func (cl *Client) callFor(number uint64, meta []byte, size int) (*Call, error) {
	var failure error
	if len(meta) > 0 {
		fault, err := wire.ParseFault(meta, size)
		if err != nil {
			return nil, err
		}
		failure = cl.Host.ErrorOf(fault)
	}
	c := cl.open.Get(number)
	if c == nil || c.decided || c.Receiving() {
		return nil, nil
	}
	c.size = size
	switch {
	case failure != nil:
	case c.Allocates && size > cl.MaxMessage:
		failure = fmt.Errorf("%w: a reply of %d bytes exceeds the limit of %d; use CallInto", hwio.ErrTooLarge, size, cl.MaxMessage)
	case !c.Allocates && size > c.Target.Len():
		failure = match.TruncatedError(size, c.Target.Len())
	default:
		return c, nil
	}
	c.decide(cl.Host.Wrap(failure))
	c.resolveIfDone()
	return nil, nil
}

// OnReply handles a whole reply. Its error is a violation.
func (cl *Client) OnReply(h hwio.Header, payload []byte) error {
	meta, payload, err := wire.CutMeta(h, payload)
	if err != nil {
		return err
	}
	c, err := cl.callFor(h.A, meta, len(payload))
	switch {
	case c == nil:
		return err
	case c.Pooled:
		c.Buffer = match.NewBuffer(payload)
	case c.Allocates:
		c.data = append([]byte{}, payload...)
	case c.Target.OnHost() || len(payload) == 0:
		copy(c.Target.Bytes, payload)
	default:
		c.copyToDevice(payload)
		return nil
	}
	c.decide(nil)
	c.resolveIfDone()
	return nil
}

// deviceReply is a whole reply that the copy lane is copying to its call's device.
type deviceReply struct {
	request lane.CopyRequest
	call    *Call
	buffer  *scratch.Buffer
}

func (c *Call) copyToDevice(payload []byte) {
	c.copying = true
	c.client.copies++
	d := &deviceReply{call: c, buffer: scratch.Clone(payload)}
	d.request = lane.CopyRequest{Memory: c.Target, Buffer: d.buffer.Bytes, Owner: d, ReplyTo: c.client.Ref}
	c.client.Copier.CopyIn(&d.request)
}

// Copied implements lane.CopyOwner.
func (d *deviceReply) Copied(err error) {
	c := d.call
	if d.buffer.Free(); err != nil {
		err = c.client.Host.Wrap(err)
	}
	c.copying = false
	c.client.copies--
	c.decide(err)
	c.resolveIfDone()
}

// OnLargeReply handles an announced reply. Its error is a violation.
func (cl *Client) OnLargeReply(r *rndv.Recv) error {
	c, err := cl.callFor(r.Message().Tag(), r.Message().Meta(), r.Size)
	if c == nil {
		r.Refuse(wire.Done, "")
		return err
	}
	if c.receiving = r; c.Allocates {
		r.Kept = !c.Pooled
		r.ReceiveFor(c, nil)
	} else {
		r.ReceiveFor(c, new(c.Target)) // a view, which outlasts the call's reuse
	}
	return nil
}

// Received implements rndv.Call.
func (c *Call) Received(whole *match.Unexpected, err error) {
	if whole != nil {
		whole.Uncharge()
		c.data, c.Buffer = whole.Payload(), &whole.Buffer
	}
	if errors.Is(err, hwio.ErrWithdrawn) {
		err = c.client.Host.Wrap(err)
	}
	c.receiving = nil
	c.decide(err)
	c.resolveIfDone()
}
