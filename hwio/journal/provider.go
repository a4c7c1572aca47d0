package journal

import (
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/failover"
)

// provider answers the token operations for every result of Wrap.
type provider struct{}

func init() {
	if _, err := hwio.RegisterProvider(provider{}); err != nil {
		panic(err)
	}
}

func (provider) Name() string { return "journal" }

func (provider) Capabilities(conn hwio.Conn) hwio.Capabilities {
	if _, ok := conn.(*failover.Journal); ok {
		return hwio.CanQueryTokens | hwio.CanPurge
	}
	return 0
}

func (provider) TokenLengths(hwio.Conn) (tx, rx int) {
	return failover.TokenLength, failover.TokenLength
}

func (provider) TXToken(conn hwio.Conn) ([]byte, error) { return conn.(*failover.Journal).TXToken() }

func (provider) RXToken(conn hwio.Conn, tx []byte) ([]byte, error) {
	return conn.(*failover.Journal).RXToken(tx)
}

func (provider) Purge(conn hwio.Conn, rx []byte, undelivered func(hwio.Frame)) error {
	return conn.(*failover.Journal).Purge(rx, undelivered)
}
