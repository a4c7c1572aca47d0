// Package shm is the transport between processes on one host. Importing it
// registers the transport under the name "shm".
//
// Two peers share one sealed memory file, which holds a ring of frames for each
// direction, and one Unix socket, which wakes a sleeping peer, reports its
// death and carries the descriptors of segments. Large payloads can skip the
// rings: a connection is also an [hwio.Lender] and an [hwio.Mapper].
//
// The peer can rewrite the file at any moment. So each shared word is read
// once, and is checked against private state before it is used.
package shm

import "github.com/tagwire/tagwire/hwio"

// Name is the transport's name.
const Name = "shm"

func init() {
	if _, err := hwio.RegisterTransport(Transport()); err != nil {
		panic(err)
	}
}

// Transport returns the shared-memory transport. It opens only on Linux.
func Transport() hwio.Transport { return transport{} }

type transport struct{}

func (transport) Name() string { return Name }
