package rma

import (
	"slices"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/fifo"
	"github.com/tagwire/tagwire/internal/pastcache"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto/wire"
)

// target runs the peer's requests on this worker's memory. A write to host memory runs
// as it arrives, and so before any later message. A read waits until there is room for
// its answer. Each resolves its key afresh, and holds the memory only while it
// copies. The endpoint's turn owns it.
type target struct {
	engine *Engine
	writer frameWriter
	key    memh.KeyID // the last that the peer named

	written, answered uint64        // writes, ever; they differ by at most wire.MaxRequests
	results           []wire.Result // not yet posted
	reads             fifo.Ring[read]
	readBytes         int
	scheduled         bool // answers are due in this turn

	// See devicecopy.go.
	writing      fifo.Queue[*deviceWrite]
	writingBytes int
	reading      bool

	placed      memh.BufferRef // where a put is being read to, during one poll
	placedFault wire.RemoteFault

	leases leaseTable
}

type read struct {
	key                 memh.KeyID
	offset, len, extent int
}

func (t *target) init(e *Engine) {
	t.engine, t.leases.engine = e, e
	t.writer.init(e, t)
}

func (t *target) onRequests(payload []byte) (err error) {
	var r wire.RemoteRequest
	for len(payload) > 0 && err == nil {
		if payload, err = r.Parse(payload); err != nil {
			break
		}
		switch r.Verb {
		case wire.VerbKey:
			t.key = memh.KeyID(r.Data)
		case wire.VerbGet:
			err = t.queueRead(&r)
		default:
			err = t.write(&r)
		}
	}
	return err
}

func (t *target) onPut(h hwio.Header, payload []byte) error {
	r, err := wire.ParsePut(h, len(payload))
	if err != nil {
		return err
	}
	r.Data = payload
	return t.write(&r)
}

// resolve holds the first n of extent bytes, if the key reaches them all.
func (t *target) resolve(key memh.KeyID, offset, n, extent int, need hwio.Access) (memh.BufferRef, wire.RemoteFault) {
	hold, err := t.engine.Memory.Resolve(key, offset, extent, need)
	if err != nil {
		return hold, wire.FaultDenied
	}
	hold.Bytes = hold.Bytes[:n]
	return hold, wire.NoFault
}

func (t *target) write(r *wire.RemoteRequest) error {
	var old uint64
	hold, fault := t.resolve(t.key, r.Offset, r.Len, r.Extent, r.Verb.Needs())
	if fault == wire.NoFault && r.Verb == wire.VerbPut && inDeviceMemory(&hold) {
		return t.writeToDevice(hold, r.Data)
	}
	defer hold.Release()
	switch {
	case fault != wire.NoFault:
	case r.Verb == wire.VerbPut:
		pastcache.CopyPiece(hold.Bytes, r.Data, r.Extent)
	case hold.Kind != hwio.Host:
		fault = wire.FaultNotHost
	default:
		old, fault = applyAtomic(hold.Bytes, r)
	}
	return t.wrote(r.Verb, old, fault)
}

func (t *target) copyFault(err error) wire.RemoteFault {
	if err == nil {
		return wire.NoFault
	}
	t.engine.Log.Warn("cannot copy for a peer's put or get", "error", err)
	return wire.FaultCopy
}

// wrote counts a write, and sees that it is answered.
func (t *target) wrote(verb wire.Verb, old uint64, fault wire.RemoteFault) error {
	if t.written++; t.written-t.answered > wire.MaxRequests {
		return wire.Violation("more than %d writes to remote memory are unanswered", wire.MaxRequests)
	}
	if verb.Atomic() || fault != wire.NoFault {
		t.results = append(t.results, wire.Result{Write: t.written, Value: old, Fault: fault})
	}
	t.schedule()
	return nil
}

// placePut returns where the payload of a KindPut goes, and holds that until
// putPlaced. It is nil, though ok, if the put has failed.
func (t *target) placePut(h hwio.Header, size int) (place []byte, ok bool) {
	r, err := wire.ParsePut(h, size)
	if err != nil {
		return nil, false
	}
	t.placed, t.placedFault = t.resolve(t.key, r.Offset, r.Len, r.Extent, hwio.ReadWrite)
	if t.placedFault == wire.NoFault && t.placed.Kind != hwio.Host {
		t.unplace()
		return nil, false
	}
	return t.placed.Bytes, true
}

func (t *target) unplace() {
	t.placed.Release()
	t.placed = memh.BufferRef{}
}

// putPlaced ends a placing. A key never comes back, so if it was good for the
// last part of a frame it was good for all.
func (t *target) putPlaced(whole bool) error {
	t.unplace()
	if !whole {
		return nil
	}
	return t.wrote(wire.VerbPut, 0, t.placedFault)
}

func (t *target) queueRead(r *wire.RemoteRequest) error {
	if t.readBytes += r.Len; t.readBytes > wire.MaxRequestBytes || t.reads.Len() == wire.MaxRequests || r.Len > t.writer.chunk() {
		return wire.Violation("a read of %d bytes exceeds a limit, with %d unanswered", r.Len, t.reads.Len())
	}
	t.reads.Push(read{t.key, r.Offset, r.Len, r.Extent})
	t.schedule()
	return nil
}

func (t *target) schedule() {
	if !t.scheduled {
		t.scheduled = true
		t.engine.Ref.Defer(t)
	}
}

// Flush posts as many answers as there is room for.
func (t *target) Flush() {
	t.scheduled = false
	if t.engine.ended != nil {
		return
	}
	done := t.written
	if oldest := t.writing.Front(); oldest != nil {
		done = oldest.Item.number - 1
	}
	for t.answered < done && t.writer.hasRoom() {
		t.answerWrites(done)
	}
	for t.reads.Len() > 0 && !t.reading && t.writer.hasRoom() {
		t.answerRead(t.reads.Pop())
	}
	t.writer.seal()
}

func (t *target) answerWrites(upTo uint64) {
	n := t.resultsUpTo(upTo)
	if t.answered = upTo; n > wire.MaxResults {
		n = wire.MaxResults
		t.answered = t.results[n-1].Write
	}
	f := t.writer.pack(wire.KindResults, 0, 0)
	f.Header.A = t.answered
	for _, result := range t.results[:n] {
		f.Payload = result.Append(f.Payload)
	}
	t.results = slices.Delete(t.results, 0, n)
	t.writer.seal()
}

func (t *target) answerRead(r read) {
	t.readBytes -= r.len
	hold, fault := t.resolve(r.key, r.offset, r.len, r.extent, hwio.ReadOnly)
	if fault == wire.NoFault && inDeviceMemory(&hold) {
		t.readFromDevice(hold)
		return
	}
	defer hold.Release()
	t.postGot(hold.Bytes, fault)
}

// postGot answers a read, and has finished with data when it returns.
func (t *target) postGot(data []byte, fault wire.RemoteFault) {
	switch {
	case fault != wire.NoFault:
		t.writer.pack(wire.KindGot, uint16(fault), 0).Header.Aux++
	case len(data) >= packBelow:
		t.writer.send(hwio.Header{Kind: wire.KindGot, Aux: 1}, data)
	default:
		f := t.writer.pack(wire.KindGot, 0, len(data))
		f.Header.Aux++
		f.Payload = append(f.Payload, data...)
	}
}

// trim gives back what an idle target does not need.
func (t *target) trim() {
	t.reads.Trim()
	if len(t.results) == 0 {
		t.results = nil
	}
}

// sweep takes away the peer's access when the lanes have stopped.
func (t *target) sweep() {
	t.unplace() // in case a lane crashed while reading into it
	t.reads, t.results = fifo.Ring[read]{}, nil
	t.leases.endAll()
}
