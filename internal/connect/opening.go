package connect

import (
	"crypto/ecdh"
	"crypto/rand"
	"fmt"
	"net"

	"github.com/tagwire/tagwire/hwio"
)

// opening is one side's state while a session opens.
type opening struct {
	c  *Connector
	ch *channel

	key               *ecdh.PrivateKey
	own, peer         hello
	dialler, listener *hello   // own and peer, by role; nil while a lane is restored
	ownDial           *ownDial // nil unless the dialler is in this process, on a Unix socket

	session  *Session
	shortage error // a transport failed with this, for want of descriptors
	tcpLanes int   // 0 unless TCP is the chosen transport
}

// newOpening prepares this side's hello. Addr is where the peer is.
func (c *Connector) newOpening(ch *channel, addr net.Addr) (*opening, error) {
	key, err := ecdh.X25519().GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	o := &opening{
		c: c, ch: ch, key: key,
		own: hello{
			id:       c.id,
			key:      [32]byte(key.PublicKey().Bytes()),
			failover: c.cfg.FailoverWindow,
			lanes:    c.cfg.Lanes,
			name:     c.cfg.Name,
			socket:   ch.diallerSocket(),
			offers:   c.offers(ch.dialler),
		},
		session: &Session{Dialled: ch.dialler, Local: ch.socket.LocalAddr(), Peer: hwio.Peer{Addr: addr, UID: -1}},
	}
	o.dialler, o.listener = &o.peer, &o.own
	if ch.dialler {
		o.dialler, o.listener = &o.own, &o.peer
	}
	return o, nil
}

// meet takes in the peer's hello.
func (o *opening) meet(body []byte) (err error) {
	if err := o.peer.decode(body); err != nil {
		return err
	}
	s := o.session
	s.Peer.Name, s.Peer.ID = o.peer.name, o.peer.id
	s.Private = o.own.private || o.dialler.private
	if o.ch.tls != nil {
		s.Peer.Certificates = o.ch.tls.ConnectionState().PeerCertificates
	}
	if socket, ok := o.ch.socket.(*net.UnixConn); ok {
		s.setCredentials(o.believe(credentials(socket)))
		if o.own.socket == "" || o.own.socket != o.peer.socket {
			s.proxyPID = s.Peer.PID
		}
	}

	if (o.own.failover > 0) != (o.peer.failover > 0) {
		with, without := "dialler", "listener"
		if o.listener.failover > 0 {
			with, without = without, with
		}
		return fmt.Errorf("the %s has failover on and the %s does not: give both sides WithFailover, or neither", with, without)
	}
	s.FailoverWindow = min(o.own.failover, o.peer.failover)
	if s.FailoverWindow > 0 && o.obstacle(tcpName) == "" {
		s.Resumer, s.Tentative = tcpResumer{s, o.c}, true
	}

	s.secret, err = agreeSecret(o.key, o.peer.key)
	s.id = s.secret.derive("session")
	return err
}

// finish makes the handshake's socket lane 0 if TCP was chosen, and else closes it.
func (o *opening) finish() error {
	if o.tcpLanes == 0 {
		o.ch.close()
		return nil
	}
	conn, err := o.ch.intoLane()
	if err == nil {
		o.session.Conns[0] = conn
	}
	return err
}
