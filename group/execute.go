package group

import (
	"errors"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/group/internal/kernel"
	"github.com/tagwire/tagwire/group/internal/schedule"
)

// A long message goes in pieces, so that a piece is combined while it is in the cache and
// the next ones are on their way. These are their sizes, in bytes.
const (
	// Over shared memory, pieces are sent eagerly, and sendsAhead of them fit the ring.
	localPiece = 32 << 10
	// Over a network each waits for a round trip, and so must be long.
	remotePiece = 1 << 20
)

// sendsAhead is how many pieces are on their way at once.
const sendsAhead = 7

// route is the way to one rank.
type route struct {
	ep     *tagwire.Endpoint
	piece  int  // the same at both ends
	yields bool // to wait
}

// pieces returns the number of messages that n bytes take. Without a route there are none.
func (r route) pieces(n int) int {
	switch {
	case r.ep == nil:
		return 0
	case n <= r.piece:
		return 1
	}
	return (n-1)/r.piece + 1
}

// cut returns piece i of b.
func (r route) cut(b []byte, i int) []byte { return b[i*r.piece:][:min(r.piece, len(b)-i*r.piece)] }

func (g *Group) route(c *call, rank int) (route, error) {
	if rank == schedule.Nobody {
		return route{}, nil
	}
	if g.routes[rank].ep == nil {
		ep, err := g.links.get(g.life, g.members[rank])
		if err != nil {
			return route{}, g.stuck(c, rank, err)
		}
		g.routes[rank] = route{ep, remotePiece, false}
		if lanes := ep.Lanes(); len(lanes) > 0 && lanes[0].Transport == "shm" {
			g.routes[rank] = route{ep, localPiece, g.node.yields}
		}
	}
	return g.routes[rank], nil
}

// stuck reports an error of the connection to a rank.
func (g *Group) stuck(c *call, rank int, err error) error {
	if closedHere(err) { // which a region's Close causes too
		if err := g.checkOpen(c, append([][]byte{c.dst, c.src}, g.parts...)...); err != nil {
			return err
		}
	}
	c.waitingFor = rank
	g.reportLink(rank, err)
	return errReported
}

// checkOpen fails the group if the Close of a buffer's region has begun. It follows the start of a
// send too, whose refusal would show only after a receive, which may be waiting for its answer.
func (g *Group) checkOpen(c *call, bufs ...[]byte) error {
	c.flaw = g.node.worker.Hold(&g.probe, bufs...)
	if g.probe.Release(); c.flaw != nil {
		return g.reportFlaw(c)
	}
	return nil
}

// execute runs this rank's schedule for c.
func (g *Group) execute(c *call) error {
	size := c.typ.Size()
	if c.signature != g.planned {
		g.planned = c.signature
		g.plan.Build(schedule.Call{Kind: collectives[c.collective].kind, Root: c.root, Count: c.count, ElemSize: size})
	}
	buffers := [...][]byte{schedule.Src: c.src, schedule.Dst: c.dst, schedule.Scratch: grow(&g.scratch, g.plan.Scratch*size)}
	at := func(s schedule.Span) []byte { return buffers[s.Buf][s.Off*size:][:s.Len*size] }
	var err error
	for i := 0; i < len(g.plan.Steps) && err == nil; i++ {
		switch s := &g.plan.Steps[i]; {
		case s.Detached:
			err = g.detach(c, s.To, at(s.Send))
		case s.To == schedule.Nobody && s.From != schedule.Nobody && s.With.Len == 0 && s.Recv.Len*size <= localPiece:
			if _, err = g.route(c, s.From); err == nil { // one piece, which needs no pipeline
				err = g.receive(c, s.From, c.tag(), at(s.Recv))
			}
		case s.To != schedule.Nobody || s.From != schedule.Nobody:
			err = g.transfer(c, s.To, at(s.Send), s.From, at(s.Recv), at(s.With))
		case s.Combine:
			kernel.Combine(c.op, c.typ, at(s.Recv), at(s.With), at(s.Send))
		default:
			copy(at(s.Recv), at(s.Send))
		}
	}
	for _, d := range g.detached {
		if _, failure := d.sent.Wait(); failure != nil && err == nil {
			err = g.stuck(c, d.to, failure)
		}
	}
	g.detached = g.detached[:0]
	return err
}

// detachedSend is a send that later steps do not wait for.
type detachedSend struct {
	to   int
	sent tagwire.Future[tagwire.Info]
}

func (g *Group) detach(c *call, to int, out []byte) error {
	r, err := g.route(c, to)
	if err != nil {
		return err
	}
	g.detached = append(g.detached, detachedSend{to, r.ep.SendAsync(g.life, c.tag(), out)})
	return g.checkOpen(c, out)
}

// grow returns n bytes of *buf, aligned for any number.
func grow(buf *[]byte, n int) []byte {
	if len(*buf) < n {
		*buf = tagwire.Bytes(make([]uint64, (n+7)/8))
	}
	return (*buf)[:n]
}

// transfer sends out to one rank while it fills in from another. If with is not empty, it
// is combined with what arrives. Out is the same as in, or does not overlap it.
func (g *Group) transfer(c *call, to int, out []byte, from int, in, with []byte) error {
	outbound, err := g.route(c, to)
	if err != nil {
		return err
	}
	inbound, err := g.route(c, from)
	if err != nil {
		return err
	}
	var sends [sendsAhead]tagwire.Future[tagwire.Info]
	tag, started := c.tag(), 0
	toSend, toReceive := outbound.pieces(len(out)), inbound.pieces(len(in))
	for i := 0; i < max(toSend, toReceive) && err == nil; i++ {
		for ; started < min(toSend, i+sendsAhead); started++ {
			sends[started%sendsAhead] = outbound.ep.SendAsync(g.life, tag, outbound.cut(out, started))
		}
		if i < min(toSend, toReceive) {
			if err = g.checkOpen(c, out); err != nil {
				break
			}
		}
		var arrived []byte
		if i < toReceive {
			if arrived = inbound.cut(in, i); len(with) > 0 {
				arrived = grow(&g.staging, len(arrived))
			}
			err = g.receive(c, from, tag, arrived)
		}
		if i < toSend && err == nil {
			if _, err = sends[i%sendsAhead].Wait(); err != nil {
				err = g.stuck(c, to, err)
			}
		}
		if len(arrived) > 0 && len(with) > 0 && err == nil {
			first, second := arrived, inbound.cut(with, i)
			if g.rank < from {
				first, second = second, first
			}
			kernel.Combine(c.op, c.typ, inbound.cut(in, i), first, second)
		}
	}
	if err != nil {
		_ = tagwire.WaitAll(sends[:]...) // the group's failure ends them, and they give out back
	}
	return err
}

// receive fills buf with a rank's next message, which must be of the same collective.
func (g *Group) receive(c *call, from int, tag uint64, buf []byte) error {
	r := g.routes[from]
	if r.yields {
		g.yielder.await(r.ep)
	}
	info, err := r.ep.Recv(g.life, tagwire.Any(), buf)
	switch {
	case err != nil && !errors.Is(err, tagwire.ErrTruncated):
		return g.stuck(c, from, err)
	case info.Tag != tag:
		theirs := signatureOf(info.Tag)
		g.reportMismatch("they disagree on the %s: rank %d called %v, and rank %d %v", c.difference(theirs), g.rank, c.signature, from, theirs)
	case info.Len != len(buf):
		g.reportMismatch("in %v, rank %d sent %d bytes, and rank %d expected %d", c.signature, from, info.Len, g.rank, len(buf))
	default:
		return nil
	}
	return errReported
}
