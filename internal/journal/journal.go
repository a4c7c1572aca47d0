package journal

import (
	"errors"
	"io"
	"sync/atomic"

	"github.com/tagwire/tagwire/hwio"
)

// Journal is a connection that outlives its carriers. Like any [hwio.Conn], it
// belongs to one goroutine at a time: the holder of its lane's turn.
//
//	open -> down -> exchanging tokens -> replaying -> open
//	         ^-------------/-----------------/
type Journal struct {
	// These never change.
	caps        hwio.Caps
	lane, lanes int
	identity    identity
	report      func(Event) // nil if nobody will bring another carrier
	custody     *custody    // nil unless a plug-in covers the first carrier

	cuts atomic.Uint64 // a bit for each lane named by a kindCut, until the manager looks

	bell       *hwio.Bell
	carrier    hwio.Conn       // nil while down
	inline     hwio.InlineConn // the carrier, if it is one, until it is shared or closed
	last       hwio.Lingerer   // the carrier at Close, if it may linger
	generation uint64          // of the carrier; the first is 0
	mux        *mux            // set once the carrier is shared with other lanes
	fault      error           // why the carrier must be given up, once it has been read
	err        error           // why the lane is over
	closed     bool

	out    output
	in     input
	device device
	watch  watch
}

// New takes over conn. Both ends of a lane, and nobody else, have its
// secret, and exactly one of them is the dialler.
func New(conn hwio.Conn, secret [32]byte, dialler bool) *Journal {
	j := &Journal{caps: conn.Caps(), carrier: conn, identity: identity{secret, dialler}}
	j.caps.MaxPayload = min(j.caps.MaxPayload, MaxPayload)
	j.out.open, j.in.open, j.in.ackAt, j.watch.on = true, true, ackBytes, true
	j.inline, _ = conn.(hwio.InlineConn)
	j.device.rdma, _ = conn.(hwio.RDMA)
	return j
}

// Caps describes the first carrier.
func (j *Journal) Caps() hwio.Caps { return j.caps }

// Syscalls is Caps.Syscalls for the present carrier.
func (j *Journal) Syscalls() bool { return j.carrier != nil && j.carrier.Caps().Syscalls }

// Attach implements [hwio.Conn].
func (j *Journal) Attach(bell *hwio.Bell) error {
	j.bell = bell
	j.offerCustody()
	err := j.carrier.Attach(bell)
	if err != nil {
		j.dropCarrier() // it can take nothing else, not even a farewell
		j.err = err
	}
	return err
}

// Arm implements [hwio.Conn].
func (j *Journal) Arm(interest hwio.Interest) bool {
	switch {
	case j.err != nil || j.fault != nil || len(j.device.failed) > 0:
		return false
	case j.carrier == nil:
		return true
	case j.out.hasDue() || j.out.midFrame:
		interest |= hwio.Writable
	case !j.out.open || j.out.backlog.full():
		// Room comes with a frame from the peer.
		interest = interest&^hwio.Writable | hwio.Readable
	}
	return j.carrier.Arm(interest)
}

// Trim lets an idle peer empty its backlog.
func (j *Journal) Trim() {
	if j.in.unacked > 0 {
		j.acknowledge(0)
	}
	if trimmer, ok := j.carrier.(hwio.Trimmer); ok {
		trimmer.Trim()
	}
}

// sayClosed tells the peer, if there is room, not to wait for this side's return.
func (j *Journal) sayClosed() {
	if j.carrier != nil && j.bell != nil && j.report != nil {
		j.carrier.Abandon()
		_, _ = j.carrier.Post([]hwio.Frame{{Header: hwio.Header{Kind: kindClosed}}}) // else its window ends
	}
}

// Close implements [hwio.Conn].
func (j *Journal) Close() (err error) {
	defer func() { // even if the carrier panics at the farewell
		j.last, _ = j.carrier.(hwio.Lingerer)
		err = j.closeCarrier()
		j.closed, j.err, j.device = true, hwio.ErrClosed, device{}
		j.out.backlog.release(j.out.backlog.count)
	}()
	j.sayClosed()
	return nil
}

// Linger implements hwio.Lingerer, for the carrier that Close closed.
func (j *Journal) Linger(done func()) (cut func()) {
	if j.last == nil {
		return nil
	}
	return j.last.Linger(done)
}

// Silent gives up a carrier that has been silent for too long.
func (j *Journal) Silent(cause error) {
	if j.carrier != nil {
		j.breakDown(cause)
	}
}

// breakDown gives up the carrier, and the lane too if no other could do better.
func (j *Journal) breakDown(cause error) {
	if j.report == nil || j.in.peerClosed || errors.Is(cause, hwio.ErrProtocol) || errors.Is(cause, hwio.ErrTooLarge) {
		j.end(cause)
		return
	}
	j.dropCarrier()
	j.bell.Heat()
	j.report(Down{j.carrierID(), cause})
}

// end gives up the lane.
func (j *Journal) end(cause error) {
	if !j.in.peerClosed {
		j.sayClosed()
	}
	j.dropCarrier()
	j.bell.Heat()
	j.err = cause
}

// dropCarrier closes a carrier whose output no longer matters.
func (j *Journal) dropCarrier() {
	carrier := j.carrier
	_ = j.closeCarrier() // the tokens tell what it delivered
	if lingerer, ok := carrier.(hwio.Lingerer); ok {
		if cut := lingerer.Linger(func() {}); cut != nil {
			cut()
		}
	}
}

// closeCarrier also seals the carrier: nothing more arrives by it.
func (j *Journal) closeCarrier() (err error) {
	if j.carrier != nil {
		err = j.carrier.Close()
	}
	j.carrier, j.inline, j.mux, j.fault = nil, nil, nil, nil
	j.out.reset()
	j.out.backlog.keep()
	j.in.open, j.in.refused, j.in.partial = false, false, partial{}
	j.device.lose()
	return err
}

func (j *Journal) onClosed() {
	j.in.peerClosed, j.fault = true, io.EOF
	if j.report != nil {
		j.report(PeerClosed{})
	}
}
