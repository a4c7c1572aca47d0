package wire

import (
	"bytes"
	"encoding/binary"

	"github.com/tagwire/tagwire/hwio"
)

// MaxParts bounds the parts of one message that are asked for and unfinished.
const MaxParts = 4

// RTR is "ready to receive": it asks for one part of a matched message. Parts
// are asked for in order and without gaps, from where the receiver's RDMA reads
// stopped. An empty part ends the message early: the receiver wants none of it, and
// only waits for the sender to commit.
//
//	A: transfer  Aux: part  payload: offset(8), length(8), keys
type RTR struct {
	Transfer    uint64
	Part        uint32
	Offset, Len int
	Confirm     bool // the receiver may yet fail, and will send an ATS
	Early       bool // it has dropped none of the part's early data, and will drop none
	Keys        Keys // for writing the part in place
}

// Frame encodes r, with its payload appended to buf.
func (r *RTR) Frame(buf []byte) hwio.Frame {
	h := hwio.Header{Kind: KindRTR, A: r.Transfer, Aux: r.Part}
	if r.Confirm {
		h.Flags = FlagConfirm
	}
	if r.Early {
		h.Flags |= FlagEarly
	}
	buf = binary.LittleEndian.AppendUint64(buf, uint64(r.Offset))
	buf = binary.LittleEndian.AppendUint64(buf, uint64(r.Len))
	return hwio.Frame{Header: h, Payload: r.Keys.appendTo(buf)}
}

// ParseRTR decodes an RTR. The result does not point into payload.
func ParseRTR(h hwio.Header, payload []byte) (r RTR, err error) {
	r = RTR{Transfer: h.A, Part: h.Aux, Confirm: h.Flags&FlagConfirm != 0, Early: h.Flags&FlagEarly != 0}
	if r.Offset, payload, err = cutSize(payload); err != nil {
		return RTR{}, err
	}
	if r.Len, payload, err = cutSize(payload); err != nil {
		return RTR{}, err
	}
	r.Keys, err = parseKeys(payload)
	return r, err
}

// Keys holds an RDMA window's key for each lane, by index. Each is encoded as
// length(1), key.
type Keys [][]byte

// For returns the key for a lane, or nothing.
func (k Keys) For(lane int) []byte {
	if lane < len(k) {
		return k[lane]
	}
	return nil
}

func (k Keys) appendTo(buf []byte) []byte {
	for _, key := range k {
		buf = append(append(buf, byte(len(key))), key...)
	}
	return buf
}

func parseKeys(payload []byte) (keys Keys, err error) {
	for len(payload) > 0 {
		n := int(payload[0])
		if n > hwio.MaxTicket || n >= len(payload) || len(keys) == MaxLanes {
			return nil, Violation("malformed key for lane %d", len(keys))
		}
		keys = append(keys, bytes.Clone(payload[1:1+n]))
		payload = payload[1+n:]
	}
	return keys, nil
}
