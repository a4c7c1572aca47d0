package connect

import (
	"encoding/binary"
	"strings"
	"unicode"
	"unicode/utf8"
)

// appendText appends a length of two bytes and as much of text as fits maxText.
func appendText(b []byte, text string) []byte {
	text = printable(text)
	return append(binary.BigEndian.AppendUint16(b, uint16(len(text))), text...)
}

func appendBool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

// printable makes text fit for a terminal or a log, and cuts it to maxText.
func printable(text string) string {
	var clean strings.Builder
	for _, r := range text {
		if r == utf8.RuneError || !unicode.IsPrint(r) {
			r = '?'
		}
		if clean.Len()+utf8.RuneLen(r) > maxText {
			break
		}
		clean.WriteRune(r)
	}
	return clean.String()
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
	field := make([]byte, d.number(2, maxText))
	d.fill(field)
	return printable(string(field))
}

func (d *decoder) end(k kind) error {
	if d.bad || len(d.rest) > 0 {
		return violation("malformed %s message", k)
	}
	return nil
}
