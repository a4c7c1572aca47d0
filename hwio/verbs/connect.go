//go:build linux && (amd64 || arm64) && !tagwire_portable

package verbs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/hwio/verbs/internal/ibv"
	"github.com/tagwire/tagwire/hwio/verbs/internal/wire"
)

const (
	// These bound the wait for a first packet to cross the fabric.
	greetRound  = 250 * time.Millisecond
	greetRounds = 12

	// maxReads caps the RDMA reads that one queue pair has outstanding.
	maxReads = 16

	// Estimates for protocol selection. Frames are copied on both sides, so the
	// CPU limits them before a fast link does.
	latency       = 2 * time.Microsecond
	postOverhead  = 250 * time.Nanosecond
	copyBandwidth = 4e9
)

// connect runs on both sides: (1) swap addresses, (2) join the queue pairs, (3)
// agree that both have, (4) greet over the fabric. So two hosts whose fabrics do
// not meet refuse the transport, and use another.
func (p *port) connect(ctx context.Context, link hwio.Link) (_ hwio.Conn, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	state, err := p.query(ctx)
	if err != nil {
		return nil, err
	}
	local := state.address()
	local.Reads = uint8(min(p.device.Attr.MaxReadsIn, maxReads))
	c, err := p.newConn(&local)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.abort(err)
		}
	}()

	message, err := swap(link, local.Append(nil))
	if err != nil {
		return nil, err
	}
	peer, err := wire.ParseAddress(message)
	if err != nil {
		return nil, err
	}
	route, err := state.route(peer)
	if err != nil {
		return nil, err
	}
	c.caps = hwio.Caps{
		Transport: string(p.transport), Device: p.name, MaxPayload: wire.MaxPayload,
		Latency: latency, Overhead: postOverhead, Bandwidth: min(state.gigabits()*1e9/8, copyBandwidth),
	}
	path := ibv.Path{
		Route: route, MTU: ibv.MTU(min(local.MTU, peer.MTU)),
		PeerQP: peer.Number, SendPSN: local.PSN, RecvPSN: peer.PSN,
		ReadsIn: local.Reads, ReadsOut: uint8(min(p.device.Attr.MaxReadsOut, maxReads, int32(peer.Reads))),
	}
	result, err := c.pipe.join(ctx, link, peering{peer: peer, path: path, maxMessage: int(state.MaxMessage)})
	if err != nil {
		return nil, err
	}
	if err := agree(link); err != nil {
		return nil, err
	}
	if err := c.greet(ctx, link); err != nil {
		return nil, fmt.Errorf("cannot reach %v over the fabric: %w", peer.IP(), err)
	}
	return result, nil
}

// peering is what the handshake has settled.
type peering struct {
	peer       wire.Address
	path       ibv.Path
	maxMessage int // the port's limit on one work request, in bytes
}

// swap trades one message. The sides take turns, in case the link has no buffer.
func swap(link hwio.Link, mine []byte) (theirs []byte, err error) {
	if link.Dialler() {
		if err := link.Send(mine); err != nil {
			return nil, err
		}
		return link.Recv()
	}
	if theirs, err = link.Recv(); err != nil {
		return nil, err
	}
	return theirs, link.Send(mine)
}

// agree returns once the peer has come as far.
func agree(link hwio.Link) error {
	const proceed = "ok"
	theirs, err := swap(link, []byte(proceed))
	if err == nil && string(theirs) != proceed {
		return wire.Violation("unexpected message in the RDMA handshake")
	}
	return err
}

// greet sends an empty packet, and waits until each side's has reached the other.
// The sides compare notes after each round, so one that is not running holds up the
// count, and is not taken for a fabric that does not work.
func (c *conn) greet(ctx context.Context, link hwio.Link) error {
	greeted := make(chan error, 1)
	c.port.mu.Lock()
	c.agreed, c.owesGreeting, c.greeted = true, true, greeted
	c.advance()
	c.port.mu.Unlock()

	const waiting, answered = "waiting", "answered"
	ours := waiting
	for range greetRounds {
		if ours == waiting {
			select {
			case err := <-greeted:
				if err != nil {
					return err
				}
				ours = answered
			case <-time.After(greetRound):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if theirs, err := swap(link, []byte(ours)); err != nil || ours == answered && string(theirs) == answered {
			return err
		}
	}
	return errors.New("no answer")
}
