package tagwire

import (
	"github.com/tagwire/tagwire/endpoint"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/memh"
)

// Remote memory.
type (
	// Span is one piece of a batch of puts or gets.
	Span = memh.Span
	// BatchError says which spans of a batch failed. All the others ran.
	BatchError = memh.BatchError
	// Atomic is a word of a peer's memory, from Endpoint.Atomic32 or Atomic64.
	Atomic[T uint32 | uint64] = endpoint.Atomic[T]
)

// ErrMisaligned means that the address of an [Atomic] is not a multiple of its size.
var ErrMisaligned = hwio.ErrMisaligned
