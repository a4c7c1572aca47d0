package actorwire

import (
	"encoding/binary"
	"errors"
)

// version changes with any change to what nodes send each other.
const version = 2

// The tags of a node's endpoints.
const (
	tagBatch  = 1 // from a link
	tagReport = 2 // from an inbound
)

// The calls that a link makes.
const (
	callHello = 1 + iota
	callLarge
	callSpawn
)

// The codes with which those fail.
const (
	codeTooLarge = 1 + iota
	codeClosing
	codeUnknownKind
)

var errMalformed = errors.New("actorwire: the peer sent a malformed message")

func appendNumber(buf []byte, n int) []byte { return binary.AppendUvarint(buf, uint64(n)) }

func appendText(buf []byte, text string) []byte {
	return append(appendNumber(buf, len(text)), text...)
}

// scanner reads fields from a peer. After a bad one, it returns zeros.
type scanner struct {
	rest []byte
	bad  bool
}

func (s *scanner) more() bool { return len(s.rest) > 0 }

func (s *scanner) number() uint64 {
	n, size := binary.Uvarint(s.rest)
	if size <= 0 {
		*s = scanner{bad: true}
		return 0
	}
	s.rest = s.rest[size:]
	return n
}

// bytes returns a part of the scanner's input.
func (s *scanner) bytes() []byte {
	n := s.number()
	if n > uint64(len(s.rest)) {
		*s = scanner{bad: true}
		return nil
	}
	field := s.rest[:n]
	s.rest = s.rest[n:]
	return field
}

func (s *scanner) text() string { return string(s.bytes()) }

// textLike allocates nothing if the text is the likely one.
func (s *scanner) textLike(likely string) string {
	if field := s.bytes(); string(field) != likely {
		return string(field)
	}
	return likely
}

func (s *scanner) err() error {
	if s.bad {
		return errMalformed
	}
	return nil
}
