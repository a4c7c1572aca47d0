//go:build !tagwire_portable

package shm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/threadlimit"
)

// Connecting takes two round trips on the link:
//
//  1. The dialler says hello, with its version and its host.
//  2. The acceptor listens on an abstract name and says hello. On a FileLink it
//     passes one end of a socket pair instead.
//  3. The dialler connects, greets on the socket, and says so on the link.
//  4. The acceptor finds that greeting, answers with its own and the memory
//     file, and says so on the link.
//
// Only the link is ever waited for: what it announces is on the socket already.

// proof is derived from the link's secret, so only the two peers can make it.
type proof [sha256.Size]byte

// A greeting is 0:proof(32) 32:address of the sender's cookie(8).
const greetingBytes = sha256.Size + 8

// handshake is the state of one Connect.
type handshake struct {
	*host
	link   hwio.Link
	files  hwio.FileLink // nil unless the link carries descriptors
	secret [32]byte
	cookie *proof // this side's; see process
}

func (h *host) Connect(ctx context.Context, link hwio.Link) (hwio.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	hs := &handshake{host: h, link: link, secret: link.Secret()}
	hs.files, _ = link.(hwio.FileLink)
	hs.cookie = new(hs.derive("cookie", link.Dialler()))
	connect := hs.accept
	if link.Dialler() {
		connect = hs.dial
		defer hs.announceDial()()
	}
	c, err := connect()
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (hs *handshake) dial() (_ *conn, err error) {
	if err := hs.link.Send(hs.hello()); err != nil {
		return nil, err
	}
	hello, err := hs.link.Recv()
	if err != nil {
		return nil, err
	}
	if err := hs.checkHello(hello); err != nil {
		return nil, err
	}
	s, err := hs.join()
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = s.close()
		}
	}()

	if err := s.send(hs.greeting(), noFile); err != nil {
		return nil, err
	}
	if err := hs.link.Send([]byte{version}); err != nil {
		return nil, err
	}
	if _, err := hs.link.Recv(); err != nil {
		return nil, err
	}
	return threadlimit.Call(func() (*conn, error) { return hs.takeFile(s) })
}

// takeFile builds the dialler's connection, which then owns s.
func (hs *handshake) takeFile(s socket) (*conn, error) {
	cookieAddress, fd, err := hs.readGreeting(s)
	if err != nil {
		return nil, err
	}
	if fd == noFile {
		return nil, errors.New("the memory file did not arrive: this process may be out of descriptors")
	}
	defer closeFile(fd)
	return hs.finish(s, fd, cookieAddress)
}

func (hs *handshake) accept() (*conn, error) {
	s, cookieAddress, err := hs.meet()
	if err != nil {
		return nil, err
	}
	c, err := threadlimit.Call(func() (*conn, error) { return hs.offerFile(s, cookieAddress) })
	if err != nil {
		return nil, err
	}
	if err := hs.link.Send([]byte{version}); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

// offerFile builds the acceptor's connection. It owns s.
func (hs *handshake) offerFile(s socket, cookieAddress uint64) (*conn, error) {
	fd, err := createFile()
	if err != nil {
		_ = s.close()
		return nil, err
	}
	defer closeFile(fd)
	c, err := hs.finish(s, fd, cookieAddress)
	if err != nil {
		_ = s.close()
		return nil, err
	}
	if err := s.send(hs.greeting(), fd); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

// finish maps the file and builds the connection, which then owns s.
func (hs *handshake) finish(s socket, fd int, cookieAddress uint64) (*conn, error) {
	credentials, err := hs.credentials(s)
	if err != nil {
		return nil, err
	}
	credentials = hs.believe(credentials)
	file, err := mapFile(fd)
	if err != nil {
		return nil, err
	}
	peer := process{
		Credentials:   credentials,
		sameUser:      hs.sameUser(credentials.UID),
		cookie:        hs.derive("cookie", !hs.link.Dialler()),
		cookieAddress: cookieAddress,
	}
	if !peer.sameUser {
		s.refuseFiles()
	}
	return newConn(s, file, hs.link.Dialler(), peer, hs.cookie), nil
}

// derive returns a value for one purpose and one side, which reveals no other.
func (hs *handshake) derive(purpose string, dialler bool) proof {
	return sha256.Sum256(fmt.Appendf(nil, "tagwire shm %s %t %x", purpose, dialler, hs.secret))
}

// hello is 0:version(1) 1:digest of the boot id(32), without the digest where
// the id is unknown.
func (hs *handshake) hello() []byte {
	if len(hs.bootID) == 0 {
		return []byte{version}
	}
	digest := hs.derive("host "+string(hs.bootID), true)
	return append([]byte{version}, digest[:]...)
}

func (hs *handshake) checkHello(theirs []byte) error {
	switch mine := hs.hello(); {
	case len(theirs) > 0 && theirs[0] != version:
		return fmt.Errorf("the peer has version %d of the shared-memory layout, and this side has %d", theirs[0], version)
	case len(theirs) != 1 && len(theirs) != 1+sha256.Size:
		return fmt.Errorf("%w: a shared-memory hello of %d bytes", hwio.ErrProtocol, len(theirs))
	case len(theirs) > 1 && len(mine) > 1 && !bytes.Equal(theirs, mine):
		return errors.New("the peer is on another host")
	}
	return nil
}

func (hs *handshake) greeting() []byte {
	mine := hs.derive("greeting", hs.link.Dialler())
	return binary.LittleEndian.AppendUint64(mine[:], addressOf(hs.cookie[:]))
}

// readGreeting checks that s leads to the link's peer. The caller owns fd.
func (hs *handshake) readGreeting(s socket) (cookieAddress uint64, fd int, err error) {
	var greeting [greetingBytes]byte
	n, fd, err := s.receive(greeting[:], hs.link.Dialler())
	want := hs.derive("greeting", !hs.link.Dialler())
	if err != nil || n != len(greeting) || subtle.ConstantTimeCompare(greeting[:len(want)], want[:]) != 1 {
		closeFile(fd)
		return 0, noFile, errUnproven
	}
	return binary.LittleEndian.Uint64(greeting[len(want):]), fd, nil
}

var errUnproven = fmt.Errorf("%w: nobody on the shared-memory socket proved to be the peer", hwio.ErrProtocol)
