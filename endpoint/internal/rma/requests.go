package rma

import (
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/internal/pastcache"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto/wire"
)

// requests is the initiator's side of the route that works everywhere: frames,
// which the peer's target answers in order.
type requests struct {
	writer        frameWriter
	key           memh.KeyID // the last that the peer was told
	writes, reads asked
	answered      uint64 // writes, ever
}

// asked is the pieces that await their answers, oldest first.
type asked struct {
	fifo.Ring[run]
	bytes  int
	copies int // answered, and not yet in a device; bytes counts them too
}

func (a *asked) fits(n int) bool {
	return a.Len()+a.copies < wire.MaxRequests && a.bytes+n <= wire.MaxRequestBytes
}

func (a *asked) add(piece run) {
	a.Push(piece)
	a.bytes += len(piece.data)
	piece.op.asked++
}

func (a *asked) remove() run {
	piece := a.Pop()
	a.bytes -= len(piece.data)
	piece.op.asked--
	return piece
}

func (q *requests) unanswered() int { return q.writes.Len() + q.reads.Len() }

// request asks the peer for the next piece of r, unless it must wait.
func (in *initiator) request(r *run) bool {
	q, op := &in.requests, r.op
	order := &q.writes
	if op.verb == wire.VerbGet {
		order = &q.reads
	}
	n := min(len(r.data), q.writer.chunk())
	if !order.fits(n) || !q.writer.hasRoom() {
		return false
	}
	data := r.data[:n]
	if local := op.holds.View(data); op.verb == wire.VerbPut && inDeviceMemory(&local) {
		staged := in.hostCopy(r, n)
		if staged == nil {
			return false
		}
		defer staged.buffer.Free()
		if data = staged.buffer.Bytes; staged.request.Err != nil {
			r.failWith(staged.request.Err)
			r.data = nil
			return true
		}
	}
	request := wire.RemoteRequest{Verb: op.verb, Offset: r.offset, Len: n, Extent: len(r.data)}
	if op.verb.Atomic() {
		request = op.atomicRequest()
	}
	q.useKey(r.key().ID())
	if op.verb == wire.VerbPut {
		q.put(&request, data)
	} else {
		f := q.writer.pack(wire.KindRequests, 0, wire.RequestOverhead)
		f.Payload = request.Append(f.Payload)
	}
	order.add(r.cut(n))
	return true
}

func (q *requests) useKey(id memh.KeyID) {
	if id != q.key {
		q.key = id
		f := q.writer.pack(wire.KindRequests, 0, wire.RequestOverhead)
		f.Payload = wire.AppendKey(f.Payload, id)
	}
}

func (q *requests) put(r *wire.RemoteRequest, data []byte) {
	if r.Len >= packBelow {
		q.writer.send(r.PutHeader(), data)
		return
	}
	f := q.writer.pack(wire.KindRequests, 0, wire.RequestOverhead+r.Len)
	f.Payload = append(r.Append(f.Payload), data...)
}

func (in *initiator) onResults(h hwio.Header, payload []byte) error {
	q := &in.requests
	if h.A <= q.answered || h.A-q.answered > uint64(q.writes.Len()) {
		return wire.Violation("answers up to write %d, with %d answered and %d waiting", h.A, q.answered, q.writes.Len())
	}
	var next wire.Result // the first that is not yet used, unless Write is 0
	for q.answered < h.A {
		if next.Write == 0 && len(payload) > 0 {
			var err error
			if next, payload, err = wire.ParseResult(payload); err != nil {
				return err
			}
			if next.Write <= q.answered || next.Write > h.A {
				return wire.Violation("result for write %d, outside %d to %d", next.Write, q.answered+1, h.A)
			}
		}
		var result wire.Result
		if next.Write == q.answered+1 {
			result, next = next, result
		} else if q.writes.Front().op.verb.Atomic() {
			return wire.Violation("no result for atomic write %d", q.answered+1)
		}
		q.answered++
		piece := q.writes.remove()
		piece.op.old = result.Value
		in.answered(&piece, result.Fault)
	}
	if len(payload) > 0 {
		return wire.Violation("%d bytes of results are left over", len(payload))
	}
	return nil
}

func (in *initiator) onGot(h hwio.Header, payload []byte) error {
	reads := &in.requests.reads
	fault, err := wire.ParseRemoteFault(h.Code)
	if err != nil {
		return err
	}
	if h.Aux == 0 || uint64(h.Aux) > uint64(reads.Len()) {
		return wire.Violation("answers to %d reads, with %d waiting", h.Aux, reads.Len())
	}
	for range h.Aux {
		if piece := reads.Front(); fault == wire.NoFault {
			n := len(piece.data)
			if n > len(payload) {
				return wire.Violation("%d bytes in answer to a read of %d", len(payload), n)
			}
			in.got(piece, payload[:n])
			payload = payload[n:]
		}
		piece := reads.remove()
		in.answered(&piece, fault)
	}
	if len(payload) > 0 {
		return wire.Violation("%d bytes are left over in answer to %d reads", len(payload), h.Aux)
	}
	return nil
}

// got puts the answer to a read in its place, if that is still wanted.
func (in *initiator) got(piece *run, data []byte) {
	op := piece.op
	if op.over.Load() {
		return
	}
	switch local := op.holds.View(piece.data); {
	case !inDeviceMemory(&local):
		pastcache.CopyPiece(piece.data, data, op.bytes)
	case op.cause != nil: // it waits only for earlier copies
		op.cutShort = true
	default:
		in.copyGot(piece, data)
	}
}

// placeGot returns where the payload of a KindGot goes, if it is one whole answer.
// It is nil, though ok, if nobody wants it any longer.
func (in *initiator) placeGot(h hwio.Header, size int) (place []byte, ok bool) {
	reads := &in.requests.reads
	if h.Aux != 1 || h.Code != 0 || reads.Len() == 0 || len(reads.Front().data) != size {
		return nil, false
	}
	piece := reads.Front()
	if piece.op.over.Load() {
		return nil, true
	}
	return piece.data, piece.op.holds.View(piece.data).Kind == hwio.Host
}

// gotPlaced ends the read whose answer was placed.
func (in *initiator) gotPlaced() {
	piece := in.requests.reads.remove()
	in.answered(&piece, wire.NoFault)
}

func (in *initiator) answered(piece *run, fault wire.RemoteFault) {
	piece.fault(fault)
	if r := &in.trackFor(piece.op).current; fault != wire.NoFault && r.op == piece.op && r.first == piece.first {
		*r = run{} // the rest would fail too
		piece.op.issuing--
	}
	in.settle(piece.op)
	in.resume()
}

// forget gives up on every answer.
func (q *requests) forget() {
	for _, order := range []*asked{&q.writes, &q.reads} {
		for order.Len() > 0 {
			order.remove().op.cutShort = true
		}
		order.Trim()
	}
}
