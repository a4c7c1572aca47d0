package hwio

import (
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"net"
	"strings"

	"github.com/tagwire/tagwire/internal/printable"
)

// ID identifies a worker. It is random, so a process that restarts has another.
type ID [16]byte

// String returns the identity in hexadecimal.
func (id ID) String() string { return hex.EncodeToString(id[:]) }

// Peer describes the worker at the other end of a connection.
type Peer struct {
	// Name and ID are what the peer says of itself. They prove nothing.
	Name string
	ID   ID
	// Addr is the far end of the handshake's socket, or the path of a Unix socket.
	Addr net.Addr
	// Certificates is the chain that the peer presented under TLS, leaf first.
	// It must not be modified.
	Certificates []*x509.Certificate
	// Local says that the peer is known to be on this host. A loopback address is
	// not enough, since it may be the mouth of a tunnel.
	Local bool
	// UID and PID come from the kernel. UID is -1 and PID is 0 when unknown.
	UID, PID int
}

// String names the peer in one line that is safe for logs and errors.
func (p Peer) String() string {
	var text strings.Builder
	if p.Name != "" {
		fmt.Fprintf(&text, "%.64q ", p.Name)
	}
	fmt.Fprintf(&text, "%x", p.ID[:4])
	if p.Addr != nil {
		fmt.Fprintf(&text, " at %s", printable.Of(p.Addr.String()))
	}
	return text.String()
}

// Refusal is a transport that an endpoint does not use, and why.
type Refusal struct{ Transport, Reason string }
