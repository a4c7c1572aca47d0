//go:build !tagwire_portable

package shm

import (
	"encoding/binary"
	"fmt"

	"github.com/tagwire/tagwire/hwio"
)

// ticket describes a loan. Its fields travel in this order, 8 bytes each.
type ticket struct {
	slot, open      uint64
	size, address   uint64
	segment, offset uint64 // a handle, or zero, and the place in that file
}

const ticketBytes = 6 * 8

func (t *ticket) encode(b *[ticketBytes]byte) {
	for i, field := range [...]uint64{t.slot, t.open, t.size, t.address, t.segment, t.offset} {
		binary.LittleEndian.PutUint64(b[8*i:], field)
	}
}

func decodeTicket(b []byte, size int) (ticket, error) {
	if len(b) != ticketBytes {
		return ticket{}, fmt.Errorf("%w: a ticket of %d bytes", hwio.ErrProtocol, len(b))
	}
	field := func(i int) uint64 { return binary.LittleEndian.Uint64(b[8*i:]) }
	t := ticket{field(0), field(1), field(2), field(3), field(4), field(5)}
	if t.slot >= maxLoans || t.open == 0 || t.open&committed != 0 {
		return ticket{}, fmt.Errorf("%w: a ticket that names no loan", hwio.ErrProtocol)
	}
	if size < 0 || uint64(size) > t.size {
		return ticket{}, fmt.Errorf("%w: %d bytes from a loan of %d", hwio.ErrProtocol, size, t.size)
	}
	return t, nil
}
