package failover

import (
	"encoding/binary"

	"github.com/tagwire/tagwire/hwio"
)

// The frames that journals exchange. They are not counted, kept or replayed.
const (
	// kindAck says how many of the lane's frames have arrived.
	//	A: that number  Flags: flagProbe
	kindAck = 64 + iota
	// kindTX and kindRX carry a token as their payload.
	kindTX
	kindRX
	// kindSwitch says whose frames follow on a shared connection.
	//	A: a tunnel's number, or 0 for the connection's own lane  Code: the tunnel's lane
	kindSwitch
	// kindCut says that the listener has given up another lane's carrier.
	//	Code: that lane
	kindCut
	// kindClosed says that the sender's endpoint has ended, so what follows is no cut.
	kindClosed

	reservedKinds = 16
)

// flagProbe, on an acknowledgement, asks for one in return.
const flagProbe = 1

func isOwn(kind uint8) bool { return kind-kindAck < reservedKinds }

// maxPayload is the largest payload that TCP takes, and so that any carrier must.
const maxPayload = 256 << 10

// A frame at rest in memory is a record:
//
//	0:size(4) 4:aux(4) 8:a(8) 16:b(8) 24:kind(1) 25:flags(1) 26:code(2) 28:payload(size)
const recordHeader = 28

// putRecord fills b, which has the record's length.
func putRecord(b []byte, h *hwio.Header, payload []byte) {
	head := (*[recordHeader]byte)(b)
	binary.LittleEndian.PutUint32(head[0:], uint32(len(payload)))
	binary.LittleEndian.PutUint32(head[4:], h.Aux)
	binary.LittleEndian.PutUint64(head[8:], h.A)
	binary.LittleEndian.PutUint64(head[16:], h.B)
	head[24], head[25] = h.Kind, h.Flags
	binary.LittleEndian.PutUint16(head[26:], h.Code)
	copy(b[recordHeader:], payload)
}

// nextRecord returns the frame at the front of records, and what follows it.
func nextRecord(records []byte) (f hwio.Frame, rest []byte) {
	end := recordHeader + int(binary.LittleEndian.Uint32(records))
	return hwio.Frame{
		Header: hwio.Header{
			Aux:  binary.LittleEndian.Uint32(records[4:]),
			A:    binary.LittleEndian.Uint64(records[8:]),
			B:    binary.LittleEndian.Uint64(records[16:]),
			Kind: records[24], Flags: records[25],
			Code: binary.LittleEndian.Uint16(records[26:]),
		},
		Payload: records[recordHeader:end:end],
	}, records[end:]
}

// putShortRecord is putRecord for a plain frame of 8 to 16 bytes, which is too
// short to be worth a call to copy it.
func putShortRecord(b []byte, kind uint8, a uint64, payload []byte) {
	head := (*[recordHeader + 8]byte)(b)
	binary.LittleEndian.PutUint64(head[0:], uint64(len(payload)))
	binary.LittleEndian.PutUint64(head[8:], a)
	binary.LittleEndian.PutUint64(head[16:], 0)
	binary.LittleEndian.PutUint32(head[24:], uint32(kind))
	*(*[8]byte)(head[recordHeader:]) = [8]byte(payload)
	*(*[8]byte)(b[len(b)-8:]) = [8]byte(payload[len(payload)-8:])
}
