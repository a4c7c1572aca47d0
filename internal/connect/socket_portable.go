//go:build !linux || tagwire_portable

package connect

import (
	"net"
	"syscall"

	"github.com/tagwire/tagwire/hwio"
)

// Here a socket carries no descriptors, names no peer, and is tied to an
// interface only by its source address.

func (l *link) lend() hwio.Link { return l }

func (ch *channel) recvParcel() (kind, parcel, error) {
	k, body, err := ch.recv()
	return k, parcel{body, noFile}, err
}

func closeFile(int)                              {}
func credentials(*net.UnixConn) hwio.Credentials { return hwio.Credentials{UID: -1} }
func bindToDevice(syscall.RawConn, string) error { return nil }
