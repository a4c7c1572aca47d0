package memh

import (
	"fmt"

	"github.com/tagwire/tagwire/hwio"
)

// Region is memory that a worker has allocated or been told about. It lives
// until it or its worker is closed.
type Region struct{ scope *scope }

// Bytes returns the memory, or nil after Close. Unless Kind is host memory, the
// CPU may be unable to address it.
func (r *Region) Bytes() []byte {
	if r.scope.holds.retired() {
		return nil
	}
	return r.scope.memory.Bytes
}

// Len returns the size of the region in bytes.
func (r *Region) Len() int { return len(r.scope.memory.Bytes) }

// Kind returns the kind of memory that the region is in.
func (r *Region) Kind() hwio.MemoryKind { return r.scope.memory.Kind }

// Flags returns the properties of the allocation that the region is in. A device's
// memory stops being registrable once a network card has refused it: for good, or after a
// shortage, for up to a minute.
func (r *Region) Flags() hwio.MemoryFlags { return r.scope.block.flags() }

// Key returns the key to the whole region, with the access that the region was
// created with.
func (r *Region) Key() Key { return r.scope.key }

// String describes the region without its contents or its key.
func (r *Region) String() string {
	return fmt.Sprintf("region(%d bytes of %s memory, %s)", r.Len(), r.Kind(), accessName(r.scope.key.access))
}

// Close revokes the region's key and grants, and waits for the operations that
// are using it. Then it frees allocated memory, after which touching a slice of
// that faults, and an operation that is given one fails with ErrClosed. Calling it
// again is harmless.
func (r *Region) Close() error {
	if err := r.scope.end(); err != nil {
		return fmt.Errorf("tagwire: close region: %w", err)
	}
	return nil
}

// Grant makes a key to just n bytes from offset, which can be revoked alone.
// Its access is independent of the region's, so a Local region can grant parts.
func (r *Region) Grant(offset, n int, access hwio.Access) (*Grant, error) {
	s, err := r.scope.grant(offset, n, access)
	if err != nil {
		return nil, fmt.Errorf("tagwire: grant: %w", err)
	}
	return &Grant{s}, nil
}

func (s *scope) grant(offset, n int, access hwio.Access) (*scope, error) {
	if err := checkAccess(access); err != nil {
		return nil, err
	}
	m, err := s.part(offset, n)
	if err != nil {
		return nil, err
	}
	if !s.holds.enter() {
		return nil, ErrRegionClosed
	}
	defer s.holds.leave()
	if access == hwio.ReadWrite && s.key.access != hwio.ReadWrite && s.block.foreignHost() {
		if _, err := probeHost(m.Bytes, true); err != nil {
			return nil, err
		}
	}
	child := s.child(m, access)
	return child, s.table.insertScope(child)
}

// Grant is a key to part of a [Region]. A peer's offsets count from the start
// of that part.
type Grant struct{ scope *scope }

// Key returns the key to give to peers.
func (g *Grant) Key() Key { return g.scope.key }

// Revoke invalidates the key. Once it returns, no peer touches the memory
// through that key. Calling it again is harmless.
func (g *Grant) Revoke() {
	_ = g.scope.end() // a grant frees nothing, so it cannot fail
}
