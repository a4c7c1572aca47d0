package failover

import (
	"errors"
	"fmt"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/wire"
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
	err := carrier.Attach(j.bell)
	var token []byte
	if err == nil {
		token, err = hwio.TXToken(j)
	}
	if err != nil {
		j.breakDown(err)
		return
	}
	j.queue(hwio.Frame{Header: hwio.Header{Kind: kindTX}, Payload: token})
	j.push()
	j.noteActivity()
}

func (j *Journal) onTX(token []byte) error {
	if j.in.open {
		return wire.Violation("a TX token on a lane that is open")
	}
	report := hwio.Report{TXToken: token}
	if err := hwio.Query(j, hwio.FieldRXToken, &report); err != nil {
		return tokenFault(err)
	}
	j.queue(hwio.Frame{Header: hwio.Header{Kind: kindRX}, Payload: report.RXToken})
	j.in.open = true // all that this carrier brings from now on follows our answer
	return nil
}

func (j *Journal) onRX(token []byte) error {
	o := &j.out
	switch {
	case j.fault != nil:
		return nil
	case o.open || !j.in.open:
		return wire.Violation("an RX token out of turn")
	}
	before := len(o.due)
	if err := hwio.Purge(j, token, j.queue); err != nil {
		return tokenFault(err)
	}
	replayed := len(o.due) - before
	o.open, o.replaying = true, replayed > 0
	j.observer.up(j, replayed)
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
func (j *Journal) share() *trunk {
	if _, borrowed := j.carrier.(*tunnel); j.carrier == nil || borrowed {
		return nil
	}
	if j.trunk == nil {
		j.trunk = newTrunk(j)
		j.carrier, j.plain = j.trunk, nil
	}
	return j.trunk
}

// onSwitch handles the frame with which the dialler starts to share a connection.
func (j *Journal) onSwitch(h hwio.Header) error {
	if j.identity.dialler || j.trunk != nil || j.share() == nil {
		return wire.Violation("a tunnel where there can be none")
	}
	return j.trunk.switchTo(h)
}
