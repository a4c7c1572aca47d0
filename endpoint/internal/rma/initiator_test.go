package rma

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto/wire"
)

func (r *rig) transfer(verb wire.Verb, size int) *started {
	span := memh.Span{Key: r.region(size, hwio.ReadWrite).Key(), Data: make([]byte, size)}
	return r.start(Transfer(&r.Engine, verb, span, count))
}

func TestASmallOperationPassesABulkOne(t *testing.T) {
	r := newRig(t)
	bulk, small := r.transfer(wire.VerbPut, maxSmall+1), r.transfer(wire.VerbPut, maxSmall)
	r.answer(r.issue(&r.initiator.small))
	assert.Equal(t, outcome{resolutions: 1}, small.outcome)
	assert.Zero(t, bulk.outcome)
	assert.True(t, r.Busy())

	r.answer(r.issue(&r.initiator.bulk))
	assert.Equal(t, outcome{resolutions: 1}, bulk.outcome)
	assert.True(t, r.Quiet())
	assert.Equal(t, 1, r.retired)
}

func TestAFenceHoldsLaterOperationsUntilEarlierOnesAreAnswered(t *testing.T) {
	r := newRig(t)
	before := r.transfer(wire.VerbPut, maxSmall+1)
	r.Fence()
	after := r.transfer(wire.VerbGet, 8)
	require.Nil(t, r.issue(&r.initiator.small))
	require.Same(t, before.operation, r.issue(&r.initiator.bulk))
	require.Nil(t, r.issue(&r.initiator.small))
	r.answer(before.operation)
	require.Same(t, after.operation, r.issue(&r.initiator.small))
	r.answer(after.operation)
}

func TestAFlushWaitsOnlyForEarlierOperations(t *testing.T) {
	r := newRig(t)
	earlier := r.transfer(wire.VerbPut, 8)
	flush := r.start(Flush(&r.Engine, count))
	later := r.transfer(wire.VerbPut, 8)
	r.issue(&r.initiator.small)
	r.issue(&r.initiator.small)
	assert.Zero(t, flush.outcome)
	r.answer(earlier.operation)
	assert.Equal(t, outcome{resolutions: 1}, flush.outcome)
	assert.Zero(t, later.outcome)
	r.answer(later.operation)
}

func TestTheBarrierHoldsMessagesBehindWritesButNotReads(t *testing.T) {
	r := newRig(t)
	r.transfer(wire.VerbGet, 8)
	early := r.Mark()
	assert.False(t, r.Barrier.Up())
	r.transfer(wire.VerbPut, 8)
	late := r.Mark()
	assert.False(t, r.Barrier.Holds(early))
	assert.True(t, r.Barrier.Holds(late))

	get, put := r.issue(&r.initiator.small), r.issue(&r.initiator.small)
	r.initiator.Flush()
	assert.False(t, r.Barrier.Holds(late), "the put is ahead on lane 0, though unanswered")
	assert.Equal(t, 1, r.lowered)
	r.initiator.scheduled = true
	r.answer(get)
	r.answer(put)
}

func TestACancelledOperationResolvesAtOnceAndRetiresWhenAnswered(t *testing.T) {
	r := newRig(t)
	put := r.transfer(wire.VerbPut, 8)
	r.issue(&r.initiator.small)
	r.OnMessage(cancelOp{put.handle, context.DeadlineExceeded})
	require.ErrorIs(t, put.err, context.DeadlineExceeded)
	assert.ErrorContains(t, put.err, "put of 8 bytes")
	assert.ErrorContains(t, put.err, "the peer has not answered")
	assert.False(t, r.Quiet(), "the peer may still write")

	r.answer(put.operation)
	assert.True(t, r.Quiet())
	assert.Equal(t, 1, put.resolutions)
}

func TestACancelledOperationWaitsForItsBufferToComeBack(t *testing.T) {
	r := newRig(t)
	get := r.transfer(wire.VerbGet, 8)
	get.lent++
	r.OnMessage(cancelOp{get.handle, context.Canceled})
	assert.Zero(t, get.outcome)
	get.lent--
	r.initiator.settle(get.operation)
	assert.ErrorIs(t, get.err, context.Canceled)
	assert.Nil(t, r.issue(&r.initiator.small))
}

func TestAReusedOperationHasNothingOfItsLastUse(t *testing.T) {
	r := newRig(t)
	first := r.transfer(wire.VerbPut, 8)
	r.initiator.small.staged = &stagedPut{piece: run{op: first.operation}, ready: true}
	r.answer(r.issue(&r.initiator.small))
	assert.Nil(t, r.initiator.small.staged, "the next put would send those bytes")

	second := r.transfer(wire.VerbPut, 8)
	r.OnMessage(cancelOp{first.handle, context.Canceled})
	r.answer(r.issue(&r.initiator.small))
	assert.Equal(t, []outcome{{resolutions: 1}, {resolutions: 1}}, []outcome{first.outcome, second.outcome})
}

func TestOnlyAnUpdateThatWasSentIsUncertain(t *testing.T) {
	for _, verb := range []wire.Verb{wire.VerbLoad, wire.VerbAdd} {
		for _, sent := range []bool{false, true} {
			r := newRig(t)
			op := r.start(Atomic[uint64](&r.Engine, r.region(8, hwio.ReadWrite).Key(), &wire.RemoteRequest{Verb: verb, Len: 8}))
			if sent {
				r.issue(&r.initiator.small)
			}
			r.OnMessage(cancelOp{op.handle, context.Canceled})
			require.ErrorIs(t, op.err, context.Canceled)
			assert.Equal(t, sent && verb == wire.VerbAdd, errors.Is(op.err, hwio.ErrUncertain), "verb %d, sent %t", verb, sent)
		}
	}
}

func TestTheFirstRefusalStands(t *testing.T) {
	r := newRig(t)
	r.Refuse(hwio.ErrClosed)
	r.Refuse(hwio.ErrPeerLost)
	assert.Equal(t, hwio.ErrClosed, r.initiator.reserve(t.Context(), Flush(&r.Engine, count).op))
	assert.False(t, r.Quiet())
}

func TestABatchNamesEverySpanThatFailedAndRunsTheRest(t *testing.T) {
	r := newRig(t)
	key, readOnly := r.region(16, hwio.ReadWrite).Key(), r.region(16, hwio.ReadOnly).Key()
	span := func(key memh.Key, offset int) memh.Span {
		return memh.Span{Key: key, Offset: offset, Data: make([]byte, 8)}
	}
	op := r.start(batch(&r.Engine, wire.VerbPut, []memh.Span{span(key, 8), span(key, 9), span(readOnly, 0), span(key, -1), span(key, 0)}, count))
	for range 2 {
		require.Zero(t, op.outcome)
		r.answer(r.issue(&r.initiator.small))
	}
	var failure *memh.BatchError
	require.ErrorAs(t, op.err, &failure)
	assert.Equal(t, []int{1, 2, 3}, failure.Failed)
	assert.Equal(t, 1, failure.Index)
	assert.ErrorIs(t, failure, hwio.ErrAccess)
	assert.ErrorContains(t, failure, "8 bytes at offset 9 are out of bounds")
}

func TestARunJoinsOnlySpansThatAreAdjacentAtBothEnds(t *testing.T) {
	r := newRig(t)
	key, other, local := r.region(24, hwio.ReadWrite).Key(), r.region(24, hwio.ReadWrite).Key(), make([]byte, 32)
	for name, c := range map[string]struct {
		next memh.Span
		want int
	}{
		"adjacent":          {memh.Span{Key: key, Offset: 8, Data: local[8:16]}, 16},
		"a gap at the peer": {memh.Span{Key: key, Offset: 9, Data: local[8:16]}, 8},
		"a gap here":        {memh.Span{Key: key, Offset: 8, Data: local[9:17]}, 8},
		"another key":       {memh.Span{Key: other, Offset: 8, Data: local[8:16]}, 8},
		"empty":             {memh.Span{Key: key, Offset: 8}, 8},
		"out of bounds":     {memh.Span{Key: key, Offset: 8, Data: local[8:25]}, 8},
	} {
		op := GetBatch(&r.Engine, []memh.Span{{Key: key, Data: local[:8]}, c.next}, count)
		assert.Len(t, op.op.nextRun().data, c.want, name)
		op.op.holds.Release()
	}
}
