package memh

import (
	"fmt"
	"slices"
)

// Span is one piece of a batch: local bytes, and their place in the peer's memory.
type Span struct {
	Key    Key
	Offset int // in what Key reaches
	Data   []byte
}

// BatchError is the error of a batch in which some spans failed. A bad span does
// not stop a batch: every span that is not listed ran, in full.
type BatchError struct {
	Index  int   // of the first span that failed
	Err    error // why it did
	Failed []int // of every span that failed, in order
}

// Error names the first span that failed, and the cause.
func (e *BatchError) Error() string {
	return fmt.Sprintf("%v (span %d of a batch; %d failed, and the others ran)", e.Err, e.Index, len(e.Failed))
}

// Unwrap returns Err.
func (e *BatchError) Unwrap() error { return e.Err }

// Ran reports whether the span with that index ran.
func (e *BatchError) Ran(index int) bool {
	_, failed := slices.BinarySearch(e.Failed, index)
	return !failed
}
