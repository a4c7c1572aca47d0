package wire

import (
	"fmt"
	"math"

	"github.com/tagwire/tagwire/hwio"
)

// Key describes a window to the peer:
//
//	0:address(8) 8:length(8) 16:rkey(4) 20:access(1)
//
// Checking it spares a queue pair from honest mistakes. It is the window's
// device that enforces it.
type Key struct {
	Address, Length uint64
	Remote          uint32
	Access          hwio.Access
}

const keySize = 21

// Append encodes k.
func (k Key) Append(b []byte) []byte {
	b = order.AppendUint64(order.AppendUint64(b, k.Address), k.Length)
	return append(order.AppendUint32(b, k.Remote), byte(k.Access))
}

// ParseKey decodes b, and checks that it grants access to size bytes at offset.
// Its errors match [hwio.ErrAccess].
func ParseKey(b []byte, access hwio.Access, offset, size int) (Key, error) {
	if len(b) != keySize {
		return Key{}, fmt.Errorf("%w: RDMA key of %d bytes", hwio.ErrAccess, len(b))
	}
	k := Key{Address: order.Uint64(b), Length: order.Uint64(b[8:]), Remote: order.Uint32(b[16:]), Access: hwio.Access(b[20])}
	switch {
	case k.Access > hwio.ReadWrite || k.Length > math.MaxUint64-k.Address:
		return Key{}, fmt.Errorf("%w: malformed RDMA key", hwio.ErrAccess)
	case k.Access < access:
		return Key{}, fmt.Errorf("%w: the key does not grant this operation", hwio.ErrAccess)
	case offset < 0 || uint64(offset) > k.Length || uint64(size) > k.Length-uint64(offset):
		return Key{}, fmt.Errorf("%w: %d bytes at offset %d lie outside a window of %d", hwio.ErrAccess, size, offset, k.Length)
	}
	return k, nil
}
