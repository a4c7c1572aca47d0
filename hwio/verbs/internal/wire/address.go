package wire

import "net/netip"

// QueuePair is one end of a reliable flow:
//
//	0:number(4) 4:psn(4) 8:flush key(4)
type QueuePair struct {
	Number   uint32 // 0 in an Opened packet is a refusal
	PSN      uint32 // of its first request
	FlushKey uint32 // in an Opened packet: reading with it flushes earlier writes
}

const (
	queuePairSize = 12

	// Mask24 covers a queue pair number or a packet sequence number.
	Mask24 = 1<<24 - 1

	// Numbers 0 and 1 are the fabric's management queue pairs, and Mask24 means
	// multicast.
	firstQP = 2

	firstMulticastLID = 0xc000
)

// Append encodes q.
func (q QueuePair) Append(b []byte) []byte {
	return order.AppendUint32(order.AppendUint32(order.AppendUint32(b, q.Number), q.PSN), q.FlushKey)
}

// ParseQueuePair decodes b. It accepts a refusal, which is all zeros.
func ParseQueuePair(b []byte) (QueuePair, error) {
	if len(b) != queuePairSize {
		return QueuePair{}, Violation("queue pair of %d bytes", len(b))
	}
	q := QueuePair{Number: order.Uint32(b), PSN: order.Uint32(b[4:]), FlushKey: order.Uint32(b[8:])}
	if q != (QueuePair{}) && (q.Number < firstQP || q.Number >= Mask24 || q.PSN > Mask24) {
		return QueuePair{}, Violation("queue pair %#x with sequence number %#x", q.Number, q.PSN)
	}
	return q, nil
}

// Address is what each side tells the other in the handshake:
//
//	0:version(1) 1:flags(1) 2:mtu(1) 3:reads(1) 4:lid(2) 6:gid(16) 22:token(8) 30:queue pair(12)
type Address struct {
	Ethernet bool  // RoCE v2 rather than InfiniBand
	Global   bool  // packets need a global route header
	MTU      uint8 // 128<<MTU bytes
	Reads    uint8 // RDMA reads that it serves at once
	LID      uint16
	GID      [16]byte
	Token    uint64 // names the connection in datagrams sent to this address
	QueuePair
}

const (
	version     = 1
	addressSize = 30 + queuePairSize

	flagEthernet = 1
	flagGlobal   = 2

	minMTU, maxMTU = 1, 5
)

// Append encodes a.
func (a Address) Append(b []byte) []byte {
	var flags byte
	if a.Ethernet {
		flags |= flagEthernet
	}
	if a.Global {
		flags |= flagGlobal
	}
	b = order.AppendUint16(append(b, version, flags, a.MTU, a.Reads), a.LID)
	return a.QueuePair.Append(order.AppendUint64(append(b, a.GID[:]...), a.Token))
}

// ParseAddress decodes b, and accepts only the address of a single port.
func ParseAddress(b []byte) (Address, error) {
	if len(b) != addressSize || b[0] != version || b[1] > flagEthernet|flagGlobal {
		return Address{}, Violation("RDMA address of %d bytes is not in format %d", len(b), version)
	}
	q, err := ParseQueuePair(b[30:])
	if err != nil {
		return Address{}, err
	}
	a := Address{
		Ethernet: b[1]&flagEthernet != 0, Global: b[1]&flagGlobal != 0, MTU: b[2], Reads: b[3],
		LID: order.Uint16(b[4:]), GID: [16]byte(b[6:]), Token: order.Uint64(b[22:]), QueuePair: q,
	}
	switch ip := a.IP(); {
	case a.Number == 0:
		return Address{}, Violation("RDMA address has no queue pair")
	case a.MTU < minMTU || a.MTU > maxMTU:
		return Address{}, Violation("MTU code %d", a.MTU)
	case !ip.IsGlobalUnicast() && !ip.IsLinkLocalUnicast() && !ip.IsLoopback():
		return Address{}, Violation("GID %v is not unicast", ip)
	case !a.Ethernet && (a.LID == 0 || a.LID >= firstMulticastLID):
		return Address{}, Violation("LID %#x is not unicast", a.LID)
	}
	return a, nil
}

// IP is the GID as an IP address, which on RoCE v2 it is.
func (a Address) IP() netip.Addr { return netip.AddrFrom16(a.GID).Unmap() }

// RouteHeader is the size of the space that precedes a received datagram.
const RouteHeader = 40

// Sent reports whether a datagram came from a, given its source queue pair, its
// source LID, and its route header, which is nil if it had none.
func (a Address) Sent(qp uint32, lid uint16, header []byte) bool {
	switch {
	case qp != a.Number:
		return false
	case header == nil:
		return !a.Ethernet && lid == a.LID
	case a.Ethernet && a.IP().Is4():
		// An IPv4 header fills the last 20 bytes.
		return [4]byte(header[32:]) == a.IP().As4()
	default:
		return [16]byte(header[8:]) == a.GID
	}
}
