//go:build !tagwire_portable

package shm

import (
	"encoding/binary"
	"fmt"

	"github.com/tagwire/tagwire/hwio"
)

// noticeKind is the first byte of a message on a connection's socket.
type noticeKind uint8

const (
	doorbell       noticeKind = iota + 1 // that byte alone
	offerReadOnly                        // with a segment's descriptor
	offerReadWrite                       // likewise
	withdraw                             // the segment has closed
)

// notice is a message on the socket: 0:kind(1) 1:handle(8). A handle names one
// offer of a segment. They count up from 1.
type notice struct {
	kind   noticeKind
	handle uint64
}

const noticeBytes = 9

func (n notice) encode() []byte {
	return binary.LittleEndian.AppendUint64([]byte{byte(n.kind)}, n.handle)
}

// decodeNotice decodes a message of at least one byte.
func decodeNotice(b []byte) (notice, error) {
	switch kind := noticeKind(b[0]); {
	case kind == doorbell && len(b) == 1:
		return notice{kind: kind}, nil
	case kind > doorbell && kind <= withdraw && len(b) == noticeBytes:
		return notice{kind, binary.LittleEndian.Uint64(b[1:])}, nil
	default:
		return notice{}, fmt.Errorf("%w: a notice of kind %d and %d bytes on the shared-memory socket",
			hwio.ErrProtocol, kind, len(b))
	}
}
