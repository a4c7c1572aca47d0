package journal

import (
	"github.com/tagwire/tagwire/hwio"
)

// input is the receiving half of a journal.
type input struct {
	open    bool      // the lane's frames are delivered; otherwise it is sealed
	sink    hwio.Sink // of the Poll in progress
	count   uint64    // frames delivered
	unacked int       // bytes of them since the last acknowledgement
	ackAt   int       // how many of those call for one

	partial    partial
	opening    *hwio.Header // a kindSwitch, which must wait until the carrier's Poll has returned
	epoch      uint64       // of the latest TX token that was answered
	greeted    bool
	peerClosed bool
	refused    bool // the carrier brought a bad frame, and is read no further
}

// partial is a frame whose reservation ended before it was whole.
type partial struct {
	header hwio.Header
	size   int
	waste  []byte // where the rest goes, if the lane no longer wants it
}

// Poll implements [hwio.Conn].
func (j *Journal) Poll(sink hwio.Sink) (moved bool, err error) {
	if j.carrier == nil {
		return j.device.report(sink), j.err
	}
	j.in.sink = sink
	moved, err = j.carrier.Poll((*journalSink)(j))
	j.watch.heard = j.watch.heard || moved
	if err == nil && j.fault == nil && j.in.unacked < j.in.ackAt && !j.out.hasDue() && j.in.opening == nil && len(j.device.failed) == 0 {
		return moved, nil
	}
	return j.afterPoll(moved, err)
}

func (j *Journal) afterPoll(moved bool, err error) (bool, error) {
	if h := j.in.opening; h != nil {
		j.in.opening = nil
		j.refuse(j.onSwitch(*h))
	}
	if j.fault != nil && (err != nil || !moved || j.in.peerClosed || j.in.refused) {
		err = j.fault
	}
	if err != nil {
		j.breakDown(err)
	} else {
		j.acknowledgeIfDue()
		j.push() // which is not movement: a lane takes that for a sign of its peer
	}
	return j.device.report(j.in.sink) || moved, j.err
}

// journalSink is a Journal as its carrier sees it.
type journalSink Journal

func (s *journalSink) Deliver(h hwio.Header, payload []byte) (more bool) {
	in := &s.in
	if isOwn(h.Kind) || !in.open {
		return (*Journal)(s).control(h, payload)
	}
	in.count++
	in.unacked += recordHeader + len(payload)
	return in.sink.Deliver(h, payload)
}

// Reserve never declines the rest of a frame: the carrier would skip it without
// saying whether its sender counts it.
func (s *journalSink) Reserve(h hwio.Header, size int) []byte {
	in := &s.in
	if isOwn(h.Kind) || !in.open {
		return nil
	}
	p := &in.partial
	if p.header != h || p.size != size {
		*p = partial{}
	}
	if p.waste == nil {
		if place := in.sink.Reserve(h, size); place != nil || p.size == 0 {
			return place
		}
		p.waste = make([]byte, size)
	}
	return p.waste
}

func (s *journalSink) Release(h hwio.Header, size int, whole bool) {
	in := &s.in
	wanted := in.partial.waste == nil
	if whole {
		in.partial = partial{}
		in.count++
		in.unacked += recordHeader + size
	} else {
		in.partial.header, in.partial.size = h, size
	}
	if wanted {
		in.sink.Release(h, size, whole)
	}
}

func (s *journalSink) Complete(op *hwio.Op, err error) {
	s.device.forget(op)
	s.in.sink.Complete(op, err)
}

// control handles a frame that is not for the lane, and reports whether the
// carrier should go on.
func (j *Journal) control(h hwio.Header, payload []byte) (more bool) {
	var err error
	switch {
	case !isOwn(h.Kind): // sealed
	case h.Kind == kindAck:
		if err = j.onAck(h.A); h.Flags&flagProbe != 0 {
			j.in.unacked = max(j.in.unacked, j.in.ackAt)
		}
	case h.Kind == kindClosed:
		j.onClosed()
		return false
	case j.report == nil:
		err = violation("frame of kind %d on a lane without failover", h.Kind)
	case h.Kind == kindTX:
		err = j.onTX(payload)
	case h.Kind == kindRX:
		err = j.onRX(payload)
	case h.Kind == kindGreeting && !j.in.greeted:
		j.in.greeted = true
		j.report(Greeted{})
	case h.Kind == kindProvider:
		j.onProvider(payload)
	case h.Kind == kindCut && j.identity.dialler:
		if h.Code < 64 && j.cuts.Or(1<<h.Code) == 0 {
			j.report(PeerCut{j})
		}
	case h.Kind == kindSwitch:
		j.in.opening = new(h)
		return false // the rest is read through the mux
	default:
		err = violation("unexpected frame of kind %d", h.Kind)
	}
	j.refuse(err)
	return err == nil
}

// refuse stops reading a carrier, if err is not nil.
func (j *Journal) refuse(err error) {
	if err != nil {
		j.fail(err)
		j.fault, j.in.open, j.in.refused = err, false, true
	}
}
