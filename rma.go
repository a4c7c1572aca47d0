package tagwire

import "github.com/tagwire/tagwire/endpoint"

// Remote memory.
type (
	// Span is one piece of a batch of puts or gets.
	Span = endpoint.Span
	// BatchError says which spans of a batch failed. All the others ran.
	BatchError = endpoint.BatchError
	// Atomic is a word of a peer's memory, from Endpoint.Atomic32 or Atomic64.
	Atomic[T uint32 | uint64] = endpoint.Atomic[T]
)

// ErrMisaligned means that the address of an [Atomic] is not a multiple of its size.
var ErrMisaligned = endpoint.ErrMisaligned
