package failover

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/tagwire/tagwire/hwio"
)

// A token, little-endian:
//
//	0:format(1) 1:side(1) 2:epoch(8) 10:frames(8) 18:mac(16)
//
// Side is 1 if the dialler made it. A TX token has a new epoch and counts frames
// taken. An RX token repeats that epoch and counts frames delivered. The MAC is
// keyed with the lane's secret, so a token is good for one lane of one session.
const (
	tokenBody   = 18
	tokenLength = tokenBody + 16

	formatTX = 1
	formatRX = 2
)

var errStale = fmt.Errorf("%w: it is stale", hwio.ErrToken)

// identity is one end of a lane.
type identity struct {
	secret  [32]byte
	dialler bool
}

func (id *identity) sign(format byte, byDialler bool, epoch, frames uint64) []byte {
	token := append(make([]byte, 0, tokenBody+sha256.Size), format, 0)
	if byDialler {
		token[1] = 1
	}
	token = binary.LittleEndian.AppendUint64(token, epoch)
	token = binary.LittleEndian.AppendUint64(token, frames)
	mac := hmac.New(sha256.New, id.secret[:])
	mac.Write(token)
	return mac.Sum(token)[:tokenLength]
}

// verify opens a token that the other end made.
func (id *identity) verify(format byte, token []byte) (epoch, frames uint64, err error) {
	if len(token) != tokenLength {
		return 0, 0, fmt.Errorf("%w: it has %d bytes; want %d", hwio.ErrToken, len(token), tokenLength)
	}
	epoch, frames = binary.LittleEndian.Uint64(token[2:]), binary.LittleEndian.Uint64(token[10:])
	if !hmac.Equal(token, id.sign(format, !id.dialler, epoch, frames)) {
		return 0, 0, fmt.Errorf("%w: the other end of this lane did not make it", hwio.ErrToken)
	}
	return epoch, frames, nil
}

// provider answers the token operations for every journal.
type provider struct{}

func init() {
	if _, err := hwio.RegisterProvider(provider{}); err != nil {
		panic(err)
	}
}

func (provider) Name() string { return "journal" }

func (provider) Capabilities(conn hwio.Conn) hwio.Capabilities {
	if _, ok := conn.(*Journal); ok {
		return hwio.CanQueryTokens | hwio.CanPurge
	}
	return 0
}

func (provider) TokenLengths(hwio.Conn) (tx, rx int) { return tokenLength, tokenLength }

func (provider) TXToken(conn hwio.Conn) ([]byte, error) {
	j := conn.(*Journal)
	if j.closed {
		return nil, hwio.ErrClosed
	}
	j.Abandon()
	o := &j.out
	o.open, o.purged = false, false
	o.epoch++
	return j.identity.sign(formatTX, j.identity.dialler, o.epoch, o.backlog.count), nil
}

func (provider) RXToken(conn hwio.Conn, tx []byte) ([]byte, error) {
	j := conn.(*Journal)
	epoch, taken, err := j.identity.verify(formatTX, tx)
	switch in := &j.in; {
	case err != nil:
		return nil, err
	case epoch <= in.epoch:
		return nil, errStale
	case taken < in.count:
		return nil, fmt.Errorf("%w: it counts %d frames, and %d arrived", hwio.ErrToken, taken, in.count)
	}
	j.in.open, j.in.epoch, j.in.debt = false, epoch, 0
	return j.identity.sign(formatRX, j.identity.dialler, epoch, j.in.count), nil
}

// Purge's payloads stay valid for as long as the journal is replaying.
func (provider) Purge(conn hwio.Conn, rx []byte, undelivered func(hwio.Frame)) error {
	j := conn.(*Journal)
	o := &j.out
	epoch, delivered, err := j.identity.verify(formatRX, rx)
	switch {
	case j.closed:
		return hwio.ErrClosed
	case err != nil:
		return err
	case epoch != o.epoch || o.purged:
		return errStale
	case delivered < o.acked || delivered > o.backlog.count:
		return fmt.Errorf("%w: it counts %d frames, outside %d to %d", hwio.ErrToken, delivered, o.acked, o.backlog.count)
	}
	o.purged, o.acked = true, delivered
	o.backlog.after(delivered, undelivered)
	return nil
}
