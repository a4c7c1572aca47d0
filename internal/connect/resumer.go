package connect

import (
	"context"

	"github.com/tagwire/tagwire/hwio"
)

// Resumer brings new connections to a session. Its callbacks run on any
// goroutine, and own the connection that they are given.
type Resumer interface {
	// Redial starts one attempt, on the dialling side, and does not block. It calls
	// done exactly once, soon after cancel at the latest.
	Redial(lane int, done func(hwio.Conn, error)) (cancel func())
	// OnResume has the listening side's new connections passed to handler.
	OnResume(handler func(conn hwio.Conn, lane int))
}

// tcpResumer is the Resumer of a real session.
type tcpResumer struct {
	*Session
	connector *Connector
}

func (r tcpResumer) Redial(lane int, done func(hwio.Conn, error)) (cancel func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ctx, leave, err := r.connector.enter(ctx) // so that Close joins the goroutine
	if err != nil {
		done(nil, err)
		return cancel
	}
	go func() {
		defer leave()
		done(r.connector.Redial(ctx, r.Session, lane))
	}()
	return cancel
}

// LaneSecret returns the key of a lane's tokens. Both sides have the same.
func (s *Session) LaneSecret(lane int) [32]byte { return s.secret.derive("tokens", []byte{byte(lane)}) }

// PeerExited reports whether the peer is known to be a process on this host that
// is no longer running.
func (s *Session) PeerExited() bool {
	return s.Peer.PID > 0 && s.Peer.PID != s.proxyPID && exited(s.Peer.PID)
}
