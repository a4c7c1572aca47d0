package mem

import (
	"crypto/rand"
	"fmt"

	"github.com/tagwire/tagwire/hwio"
)

// Key lets any peer that has it reach a region, or a part of one.
type Key struct {
	id KeyID

	// These only spare a peer requests that would fail. The owner never
	// believes them.
	length   int
	access   hwio.Access
	mappable bool
}

// KeyID is the secret part of a [Key], by which its owner looks it up.
type KeyID [16]byte

// MakeKey puts together a key that has travelled.
func MakeKey(id KeyID, length int, access hwio.Access, mappable bool) Key {
	return Key{id, length, access, mappable}
}

func newKey(m hwio.Memory, access hwio.Access, mappable bool) Key {
	k := Key{length: len(m.Bytes), access: access, mappable: mappable}
	_, _ = rand.Read(k.id[:]) // it never fails
	return k
}

// ID returns what a peer must present to use k.
func (k Key) ID() KeyID { return k.id }

// Len returns the number of bytes that k claims to reach.
func (k Key) Len() int { return k.length }

// Access returns what k claims to allow.
func (k Key) Access() hwio.Access { return k.access }

// Mappable reports whether k claims to be for the whole of a region that has a
// segment.
func (k Key) Mappable() bool { return k.mappable }

// String describes k without its secret.
func (k Key) String() string {
	return fmt.Sprintf("key(%d bytes, %s)", k.length, accessName(k.access))
}

func accessName(a hwio.Access) string {
	return [...]string{hwio.Local: "local", hwio.ReadOnly: "read-only", hwio.ReadWrite: "read-write"}[a]
}

func checkAccess(a hwio.Access) error {
	if a > hwio.ReadWrite {
		return fmt.Errorf("unknown access %d: want Local, ReadOnly or ReadWrite", a)
	}
	return nil
}
