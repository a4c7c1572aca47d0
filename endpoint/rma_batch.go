package endpoint

import (
	"context"
	"fmt"
	"slices"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto"
)

// Span is one piece of a batch: local bytes, and their place in the peer's memory.
type Span struct {
	Key    memh.Key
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

// PutBatch puts every span, in no particular order. Neighbours in the list that
// are adjacent at both ends move as one. If some fail, the error is a
// [*BatchError]; any other error leaves open which ran.
//
// It borrows the list and its bytes until it returns.
func (e *Endpoint) PutBatch(ctx context.Context, spans []Span) error {
	return e.putBatch(ctx, spans).run(ctx)
}

// PutBatchAsync starts a PutBatch, and borrows the list and its bytes until the
// future resolves. Its Info.Len is the size of all the spans.
func (e *Endpoint) PutBatchAsync(ctx context.Context, spans []Span) actors.Future[Info] {
	return e.putBatch(ctx, spans).launch(ctx)
}

// GetBatch fills every span, and is otherwise like PutBatch.
func (e *Endpoint) GetBatch(ctx context.Context, spans []Span) error {
	return e.batch(proto.VerbGet, spans).run(ctx)
}

// GetBatchAsync starts a GetBatch, and borrows as PutBatchAsync does.
func (e *Endpoint) GetBatchAsync(ctx context.Context, spans []Span) actors.Future[Info] {
	return e.batch(proto.VerbGet, spans).launch(ctx)
}

func (e *Endpoint) batch(verb proto.Verb, spans []Span) *awaited[Info] {
	a := newAwaited(e, verb, transferInfo)
	a.batch, a.spans = true, spans
	for i := range spans {
		a.holds.Add(e.memory, spans[i].Data)
		a.bytes += len(spans[i].Data)
	}
	return a
}

// maxMerged bounds the spans of a run, and so the time to find its end.
const maxMerged = 4096

// run is spans of one operation that are adjacent at both ends, or a piece of
// such spans.
type run struct {
	op          *remoteOp
	first, last int // in op.spans
	offset      int
	data        []byte
	byRequests  bool // no direct route is to be tried
}

func (r *run) key() *memh.Key { return &r.op.spans[r.first].Key }

// nextRun returns the run that starts at op's next span, which is valid.
func (op *remoteOp) nextRun() run {
	s := &op.spans[op.next]
	r := run{op: op, first: op.next, last: op.next, offset: s.Offset, data: s.Data}
	for r.last+1 < min(len(op.spans), r.first+maxMerged) && r.extend(&op.spans[r.last+1]) {
		r.last++
	}
	op.next = r.last + 1
	return r
}

// extend adds s to r, if it follows r at both ends and is valid.
func (r *run) extend(s *Span) bool {
	n := len(r.data)
	if s.Offset != r.offset+n || len(s.Data) == 0 || cap(r.data)-n < len(s.Data) ||
		s.Key != *r.key() || !permits(r.op.verb, s, len(s.Data)) {
		return false
	}
	joined := r.data[:n+len(s.Data)]
	if &joined[n] != &s.Data[0] || !r.op.holds.Alike(r.data, s.Data) {
		return false
	}
	r.data = joined
	return true
}

// cut takes up to n bytes from the front of r, as a piece.
func (r *run) cut(n int) run {
	piece := *r
	n = min(n, len(r.data))
	piece.data = r.data[:n]
	r.data, r.offset = r.data[n:], r.offset+n
	return piece
}

// failures is the spans of an operation that have failed.
type failures struct {
	first int
	err   error  // of first; nil if none has failed
	spans []bool // by index; only for a batch
}

// fail marks spans as failed. It asks for the reason only if that will be reported.
func (op *remoteOp) fail(first, last int, reason func() error) {
	f := &op.failures
	if op.over.Load() {
		return
	}
	if f.err == nil || first < f.first {
		f.first, f.err = first, op.ep.wrap(reason())
	}
	if !op.batch {
		return
	}
	if f.spans == nil {
		f.spans = make([]bool, len(op.spans))
	}
	for i := first; i <= last; i++ {
		f.spans[i] = true
	}
}

func (f *failures) report() error {
	if f.spans == nil {
		return f.err
	}
	err := &BatchError{Index: f.first, Err: f.err}
	for i, failed := range f.spans {
		if failed {
			err.Failed = append(err.Failed, i)
		}
	}
	return err
}
