package connect

import (
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/tagwire/tagwire/hwio"
)

// Session is the result of a handshake. Whoever receives it owns its Conns. Its
// methods are safe from any goroutine.
type Session struct {
	Peer  hwio.Peer
	Local net.Addr    // this end of the handshake's socket
	Conns []hwio.Conn // lane 0 first
	// Readers is the number of further lanes that have no connection, and only
	// read what the peer lends through Conns[0]. The peer's may differ.
	Readers int
	Refused []hwio.Refusal
	Dialled bool
	Private bool // this side or the dialler asked for that
	// FailoverWindow is the smaller of the two sides' windows, or 0 for none.
	FailoverWindow time.Duration
	// Resumer is nil unless failover is on, and both sides allow TCP.
	Resumer Resumer
	// Tentative is set with Resumer: the listener cannot know that the dial was not given
	// up as the handshake ended, until the dialler's endpoint greets it.
	Tentative bool
	// Restorer is nil unless there is a Resumer, and a transport other than TCP.
	Restorer Restorer

	id        digest
	secret    secret
	transport transport // the Restorer's
	proxyPID  int       // of the process at the other end of a Unix socket, unless that is shown to be the peer

	routes  []address   // dialler only: the dialled address, then DialOptions.Via
	tls     *tls.Config // dialler only
	endHash digest      // dialler only: the hash of the listener's end proof

	table  *sessionTable // listener only
	resume struct {
		sync.Mutex
		handler  func(conn hwio.Conn, lane int)
		restored func(Restored)
		settled  chan struct{} // closed by the first OnResume or Forget; listener only
	}
}

func (s *Session) setCredentials(c hwio.Credentials) {
	s.Peer.Local, s.Peer.UID, s.Peer.PID = true, c.UID, c.PID
}

// Close closes the Conns of a session that nobody took, and forgets it.
func (s *Session) Close() {
	s.Forget()
	closeConns(s.Conns)
}

// OnResume has the lanes that the dialler makes with Redial passed to handler,
// which runs on a handshake goroutine and owns conn. Lanes wait for it to be set.
func (s *Session) OnResume(handler func(conn hwio.Conn, lane int)) {
	r := &s.resume
	r.Lock()
	defer r.Unlock()
	r.handler = handler
	if r.settled != nil {
		close(r.settled)
		r.settled = nil
	}
}

// Forget makes every later Redial of this session fail with ErrGone. It does not
// wait for the handler, which a lane that is just arriving may still reach.
func (s *Session) Forget() {
	if s.table != nil {
		s.table.forget(s)
	}
	s.OnResume(nil)
}

func closeConns(conns []hwio.Conn) {
	for _, conn := range conns {
		if conn != nil {
			_ = conn.Close() // nothing was sent on it
		}
	}
}
