package grpcwire

import (
	"context"

	"github.com/tagwire/tagwire"
)

// A caller can receive a reply into a buffer of its own only if it knows the size first.
// A new buffer for each large one would double the client's garbage. So a large response
// travels apart from the reply, as a message whose tag is the request's ticket.

// replyApart takes over response, and returns once the client has that or has given up.
func (r *serverRPC) replyApart(call *tagwire.Request, response *buffer, o *outcome) {
	defer response.free()
	o.flags |= sentApart
	b := newBuffer(0)
	defer b.free()
	b.bytes = o.appendReply(b.bytes)

	// These fail only if the client has gone or given up.
	var sent tagwire.Future[tagwire.Info]
	if o.flags&sentApart != 0 { // or else the outcome was too large
		sent = r.session.ep.SendAsync(r.Context, r.request.ticket, response.bytes)
	}
	_ = call.Reply(b.bytes)
	_, _ = sent.Wait()
}

// receiveApart is the client's end of replyApart.
func (r *clientRPC) receiveApart(ctx context.Context, ticket uint64, reply any) error {
	claim, err := r.conn.ep.Claim(ctx, tagwire.Exact(ticket))
	if err != nil {
		// Past the deadline the server withdraws it, and a discard would wait for ever.
		if !expired(ctx) {
			_ = r.conn.ep.DiscardOne(tagwire.Exact(ticket)) // it fails only if the endpoint has ended
		}
		return err
	}
	defer claim.Discard()
	if err := checkReceivedSize(claim.Len, r.format.maxRecv); err != nil {
		return err
	}
	b := newBuffer(claim.Len)
	defer b.free()
	response := b.bytes[:claim.Len]
	if _, err := claim.Recv(ctx, response); err != nil {
		return err
	}
	return r.format.decode(response, reply)
}
