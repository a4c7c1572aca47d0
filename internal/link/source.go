package link

import (
	"sort"

	"github.com/tagwire/tagwire/internal/mem"
)

// Source is the payload of a send: one buffer of any kind of memory, or several
// of host memory, gathered. Lanes only read it.
type Source struct {
	// Hold is the one buffer. It is empty if the payload is gathered.
	mem.Hold

	pieces []piece // none is empty
}

type piece struct {
	mem.Hold
	end int // offset in the payload just past this piece
}

// Gather adds a buffer of host memory to the payload, and takes over its hold.
func (s *Source) Gather(h mem.Hold) {
	if len(h.Bytes) == 0 {
		h.Release()
		return
	}
	s.pieces = append(s.pieces, piece{h, s.Len() + len(h.Bytes)})
}

// Gathered reports whether the payload is in pieces.
func (s *Source) Gathered() bool { return len(s.pieces) > 0 }

// Len returns the size of the payload.
func (s *Source) Len() int {
	if s.Gathered() {
		return s.pieces[len(s.pieces)-1].end
	}
	return len(s.Bytes)
}

// Release ends every hold.
func (s *Source) Release() {
	s.Hold.Release()
	for i := range s.pieces {
		s.pieces[i].Release()
	}
}

// CopyOut fills dst from offset in the payload.
func (s *Source) CopyOut(dst []byte, offset int) error {
	if !s.Gathered() {
		return s.Hold.CopyOut(dst, offset)
	}
	for len(dst) > 0 {
		n := copy(dst, s.Contiguous(offset, len(dst)))
		dst, offset = dst[n:], offset+n
	}
	return nil
}

// Contiguous returns up to n bytes from offset, as many as are in one buffer.
func (s *Source) Contiguous(offset, n int) []byte {
	if !s.Gathered() || n == 0 {
		return s.Bytes[min(offset, len(s.Bytes)):][:n]
	}
	p := &s.pieces[sort.Search(len(s.pieces), func(i int) bool { return s.pieces[i].end > offset })]
	rest := p.Bytes[len(p.Bytes)-(p.end-offset):]
	return rest[:min(n, len(rest))]
}
