//go:build !linux || tagwire_portable

package connect

import (
	"net"

	"github.com/tagwire/tagwire/hwio"
)

// Here a socket carries no descriptors, and names no peer.

func (l *link) lend() hwio.Link { return l }

func (ch *channel) recvParcel() (kind, parcel, error) {
	k, body, err := ch.recv()
	return k, parcel{body, noFile}, err
}

func nameSocket(uintptr)                         {}
func closeFile(int)                              {}
func credentials(*net.UnixConn) hwio.Credentials { return hwio.Credentials{UID: -1} }
