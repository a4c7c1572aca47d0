package provider

import (
	"bytes"
	"crypto/rand"

	"github.com/tagwire/tagwire/hwio"
)

const tokenLength = 16

// Ledger tells what a lane of [Transport] delivered, so that failover need not copy
// its frames: those that never arrived are still in the peer's inbox. The two ends
// share memory, so a token is only a random proof of having come from the other.
type Ledger struct{}

var (
	_ hwio.TokenProvider = Ledger{}
	_ hwio.PurgeProvider = Ledger{}
)

// Name implements [hwio.Provider].
func (Ledger) Name() string { return "ledger" }

// Capabilities offers tokens and purge on the lanes of [Transport].
func (Ledger) Capabilities(lane hwio.Conn) hwio.Capabilities {
	if _, ok := lane.(*conn); ok {
		return hwio.CanQueryTokens | hwio.CanPurge
	}
	return 0
}

// TokenLengths implements [hwio.TokenProvider].
func (Ledger) TokenLengths(hwio.Conn) (tx, rx int) { return tokenLength, tokenLength }

// TXToken implements [hwio.TokenProvider].
func (Ledger) TXToken(lane hwio.Conn) ([]byte, error) {
	c := lane.(*conn)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tx = newToken()
	return bytes.Clone(c.tx), nil
}

// RXToken implements [hwio.TokenProvider].
func (Ledger) RXToken(lane hwio.Conn, tx []byte) ([]byte, error) {
	c := lane.(*conn)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !matches(tx, c.peer.tx) {
		return nil, hwio.ErrToken
	}
	c.rx = newToken()
	return bytes.Clone(c.rx), nil
}

// Purge implements [hwio.PurgeProvider].
func (Ledger) Purge(lane hwio.Conn, rx []byte, undelivered func(hwio.Frame)) error {
	c := lane.(*conn)
	c.mu.Lock()
	frames, genuine := c.peer.inbox, matches(rx, c.peer.rx)
	c.mu.Unlock()
	if !genuine {
		return hwio.ErrToken
	}
	for _, f := range frames { // which can no longer change
		undelivered(f)
	}
	return nil
}

func newToken() []byte {
	token := make([]byte, tokenLength)
	rand.Read(token)
	return token
}

func matches(token, latest []byte) bool { return latest != nil && bytes.Equal(token, latest) }
