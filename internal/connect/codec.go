package connect

import (
	"encoding/binary"

	"github.com/tagwire/tagwire/internal/printable"
)

// appendText appends a length of two bytes and as much of text as fits printable.MaxLen.
func appendText(b []byte, text string) []byte {
	text = printable.Of(text)
	return append(binary.BigEndian.AppendUint16(b, uint16(len(text))), text...)
}

func appendBool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

// decoder reads the fields of a message. Once one is bad, end reports it.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) require(ok bool) { d.bad = d.bad || !ok }

func (d *decoder) fill(field []byte) {
	n := copy(field, d.rest)
	d.rest = d.rest[n:]
	d.require(n == len(field))
}

// number reads an unsigned field of size bytes, which must not exceed limit.
func (d *decoder) number(size int, limit uint64) uint64 {
	var field [8]byte
	d.fill(field[8-size:])
	n := binary.BigEndian.Uint64(field[:])
	d.require(n <= limit)
	return min(n, limit)
}

func (d *decoder) bool() bool { return d.number(1, 1) == 1 }

func (d *decoder) text() string {
	field := make([]byte, d.number(2, printable.MaxLen))
	d.fill(field)
	return printable.Of(string(field))
}

func (d *decoder) end(k kind) error {
	if d.bad || len(d.rest) > 0 {
		return violation("malformed %s message", k)
	}
	return nil
}
