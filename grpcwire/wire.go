package grpcwire

import (
	"encoding/binary"
	"math"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// The ids of the handlers. They spell "gRP" and a number, so that another layer's
// listener does not mistake them for its own.
const (
	helloID uint32 = 0x67525001 + iota
	unaryID
)

var errMalformed = status.Error(codes.Internal, "grpcwire: the peer sent a malformed frame")

func appendNumber(b []byte, n int) []byte { return binary.AppendUvarint(b, uint64(n)) }

func appendText(b []byte, text string) []byte { return append(appendNumber(b, len(text)), text...) }

// fields reads what a peer sent. After a fault every field is zero, and end reports it.
type fields struct {
	rest   string
	broken bool
}

func (f *fields) uint64() uint64 {
	n, size := binary.Uvarint([]byte(f.rest[:min(len(f.rest), binary.MaxVarintLen64)]))
	if size <= 0 {
		f.fail()
		return 0
	}
	f.rest = f.rest[size:]
	return n
}

// number reads one that fits an int on any host.
func (f *fields) number() int { return int(min(f.uint64(), math.MaxInt32)) }

// count reads a number of things that follow, each of at least a byte.
func (f *fields) count() int {
	n := f.number()
	if n > len(f.rest) {
		f.fail()
		return 0
	}
	return n
}

func (f *fields) text() string {
	n := f.count()
	text := f.rest[:n]
	f.rest = f.rest[n:]
	return text
}

func (f *fields) fail() { f.rest, f.broken = "", true }

func (f *fields) end() error {
	if f.broken || f.rest != "" {
		return errMalformed
	}
	return nil
}
