//go:build linux && (amd64 || arm64) && !tagwire_portable

package verbs

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/threadlimit"
)

// Only a running process answers datagrams, so silence cannot tell a dead peer
// from a stopped one. Each ud connection therefore keeps a lifeline: a socket
// that the peer's kernel closes when the peer dies, and that carries a copy of what
// the fabric may have lost (see backup.go).
//
// The listening side offers a port on the handshake's own address, for as long
// as this takes. The dialler connects and shows a proof of the link's secret.

// lifeline is a *net.TCPConn or a *net.UnixConn.
type lifeline interface {
	net.Conn
	syscall.Conn
	SetWriteBuffer(bytes int) error
}

// lifelineTimeout bounds each side's attempt.
const lifelineTimeout = 2 * time.Second

var errNoLifeline = errors.New("the peer could not make its end")

// What each side says of its end.
const made, missing = "made", "missing"

func verdict(cause error) []byte {
	if cause != nil {
		return []byte(missing)
	}
	return []byte(made)
}

func makeLifeline(ctx context.Context, link hwio.Link) (lifeline, error) {
	side := offerLifeline
	if link.Dialler() {
		side = takeLifeline
	}
	socket, cause, err := side(ctx, link)
	if cause == nil && err == nil {
		return socket.(lifeline), nil
	}
	if socket != nil {
		_ = socket.Close() // it has carried nothing
	}
	return nil, cmp.Or(err, fmt.Errorf("ud needs a second socket, to an ephemeral port of the listener's address: %w", cause))
}

// offerLifeline accepts only once the dialler says that it has connected, so a slow
// dialler does not use up the time. Cause says why there is no lifeline, and err
// that the link has failed.
func offerLifeline(ctx context.Context, link hwio.Link) (lifeline net.Conn, cause, err error) {
	var listener net.Listener
	var port uint16
	threadlimit.Do(func() { listener, port, cause = listenLifeline(link) })
	if cause == nil {
		defer listener.Close()
	}
	if err := link.Send(binary.LittleEndian.AppendUint16(nil, port)); err != nil {
		return nil, nil, err
	}
	theirs, err := link.Recv()
	switch {
	case err != nil:
		return nil, nil, err
	case cause != nil:
	case string(theirs) != made:
		cause = errNoLifeline
	default:
		lifeline, cause = acceptLifeline(ctx, link, listener)
	}
	return lifeline, cause, link.Send(verdict(cause))
}

// takeLifeline is the dialler's side of offerLifeline.
func takeLifeline(ctx context.Context, link hwio.Link) (lifeline net.Conn, cause, err error) {
	offer, err := link.Recv()
	if err != nil {
		return nil, nil, err
	}
	lifeline, cause = dialLifeline(ctx, link, offer)
	theirs, err := swap(link, verdict(cause))
	if cause == nil && string(theirs) != made {
		cause = errNoLifeline
	}
	return lifeline, cause, err
}

// derive makes a value that only the two peers know, and that reveals nothing.
func derive(link hwio.Link, purpose string) []byte {
	secret := link.Secret()
	mac := hmac.New(sha256.New, secret[:])
	mac.Write([]byte("tagwire ud lifeline " + purpose))
	return mac.Sum(nil)
}

// lifelineName serves peers that met on a Unix socket. It leaves no file.
func lifelineName(link hwio.Link) string {
	return "@tagwire-ud-" + hex.EncodeToString(derive(link, "name")[:16])
}

func listenLifeline(link hwio.Link) (listener net.Listener, port uint16, err error) {
	local, ok := link.Socket().LocalAddr().(*net.TCPAddr)
	if !ok {
		listener, err = net.Listen("unix", lifelineName(link))
		return listener, 0, err
	}
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	listener, err = config.Listen(context.Background(), "tcp", (&net.TCPAddr{IP: local.IP, Zone: local.Zone}).String())
	if err != nil {
		return nil, 0, err
	}
	return listener, listener.Addr().(*net.TCPAddr).AddrPort().Port(), nil
}

// dialLifeline goes only to the host that the handshake went to.
func dialLifeline(ctx context.Context, link hwio.Link, offer []byte) (net.Conn, error) {
	network, address := "unix", lifelineName(link)
	if remote, ok := link.Socket().RemoteAddr().(*net.TCPAddr); ok {
		if len(offer) != 2 || binary.LittleEndian.Uint16(offer) == 0 {
			return nil, errNoLifeline
		}
		offered := net.TCPAddr{IP: remote.IP, Zone: remote.Zone, Port: int(binary.LittleEndian.Uint16(offer))}
		network, address = "tcp", offered.String()
	}
	dialler := net.Dialer{KeepAlive: -1, Timeout: lifelineTimeout}
	lifeline, err := dialler.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	if _, err := lifeline.Write(derive(link, "proof")); err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	return lifeline, nil
}

// acceptLifeline turns strangers away until the peer comes or ctx ends.
func acceptLifeline(ctx context.Context, link hwio.Link, listener net.Listener) (net.Conn, error) {
	caller, err := acceptWaiting(listener) // first, since a wait in the limiter is no fault of the peer's
	ctx, cancel := context.WithTimeout(ctx, lifelineTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	deadline, _ := ctx.Deadline()
	if caller == nil && err == nil {
		caller, err = listener.Accept()
	}
	for err == nil && !showsProof(caller, link, deadline) {
		_ = caller.Close()
		caller, err = listener.Accept()
	}
	if err != nil && ctx.Err() != nil {
		return nil, errors.New("the peer did not connect in time")
	}
	return caller, err
}

// showsProof reports whether caller shows, by the deadline, that it is the peer of link.
func showsProof(caller net.Conn, link hwio.Link, deadline time.Time) bool {
	proof := make([]byte, sha256.Size)
	_ = caller.SetReadDeadline(deadline)
	_, err := io.ReadFull(caller, proof)
	_ = caller.SetReadDeadline(time.Time{})
	return err == nil && hmac.Equal(proof, derive(link, "proof"))
}

// acceptWaiting returns nil unless a caller has come, as an honest peer has by now.
func acceptWaiting(listener net.Listener) (net.Conn, error) {
	if !polls(listener.(syscall.Conn), unix.POLLIN) {
		return nil, nil
	}
	return threadlimit.Call(listener.Accept)
}
