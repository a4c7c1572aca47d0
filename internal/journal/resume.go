package journal

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tagwire/tagwire/hwio"
)

// resume takes over a new carrier, in place of any other, and starts the
// exchange of tokens on it.
func (j *Journal) resume(carrier hwio.Conn, generation uint64) {
	if j.err != nil {
		_ = carrier.Close() // nothing was sent on it
		return
	}
	j.dropCarrier()
	j.carrier, j.generation = carrier, generation
	j.inline, _ = carrier.(hwio.InlineConn)
	j.device.rdma, _ = carrier.(hwio.RDMA)
	if err := carrier.Attach(j.bell); err != nil {
		j.breakDown(err)
		return
	}
	own, err := j.TXToken()
	plugIns, plugInErr := j.custody.txToken()
	if err = cmp.Or(err, plugInErr); err != nil {
		j.end(err) // no other carrier would do better
		return
	}
	j.queue(hwio.Frame{Header: hwio.Header{Kind: kindTX}, Payload: append(own, plugIns...)})
	j.push()
	j.noteActivity()
}

// splitTokens parts the payload of a kindTX or a kindRX.
func splitTokens(payload []byte) (own, plugIns []byte) {
	n := min(len(payload), TokenLength)
	return payload[:n], payload[n:]
}

func (j *Journal) onTX(payload []byte) error {
	if j.in.open {
		return violation("a TX token on a lane that is open")
	}
	own, plugIns := splitTokens(payload)
	own, err := j.RXToken(own)
	if err == nil {
		plugIns, err = j.custody.rxToken(plugIns)
	}
	if err != nil {
		return tokenFault(err)
	}
	j.queue(hwio.Frame{Header: hwio.Header{Kind: kindRX}, Payload: append(own, plugIns...)})
	j.in.open = true // all that this carrier brings from now on follows our answer
	return nil
}

func (j *Journal) onRX(payload []byte) error {
	o := &j.out
	switch {
	case j.fault != nil:
		return nil
	case o.open || !j.in.open:
		return violation("an RX token out of turn")
	}
	own, plugIns := splitTokens(payload)
	err := j.acceptRX(own)
	if err == nil {
		err = j.custody.restore(&o.backlog, plugIns, o.acked)
	}
	if err != nil {
		return tokenFault(err)
	}
	replayed := int(o.backlog.count - o.acked)
	o.backlog.after(o.acked, j.queue)
	o.open, o.replaying = !o.left, replayed > 0
	j.report(Up{j.carrierID(), o.acked, replayed})
	return j.onAck(o.acked)
}

// tokenFault blames the peer for a bad token, unless it is only stale: a carrier
// that the dialler has given up may still reach the listener after its successor.
func tokenFault(err error) error {
	if errors.Is(err, errStale) {
		return err
	}
	return fmt.Errorf("%w: %w", hwio.ErrProtocol, err)
}

// share makes the journal's own connection able to carry other lanes. It returns
// nil if there is none.
func (j *Journal) share() *mux {
	if _, borrowed := j.carrier.(*tunnel); j.carrier == nil || borrowed {
		return nil
	}
	if j.mux == nil {
		j.mux = newMux(j)
		j.carrier, j.inline = j.mux, nil
		if j.out.backlog.onlyCounts { // a purge could not tell the lanes apart
			j.custody.shared = true
			j.out.backlog.keep()
		}
	}
	return j.mux
}

// onSwitch handles the frame with which the dialler starts to share a connection.
func (j *Journal) onSwitch(h hwio.Header) error {
	if j.identity.dialler || j.mux != nil || j.share() == nil {
		return violation("a tunnel where there can be none")
	}
	return j.mux.switchTo(h)
}
