package hwiotest

import (
	"bytes"
	"errors"
	"math"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

const (
	windowBytes = 300_007
	// guardBytes lie on each side of a window, and must never change.
	guardBytes = 100
)

// remote is a connection whose end a reaches a window at b.
type remote struct {
	t                 *testing.T
	a, b              *end
	initiator, target hwio.RDMA

	local        []byte
	registration hwio.Registration

	guarded []byte // the window and its guards
	window  []byte
	key     []byte
	revoke  func()
}

func (s *suite) rdma(t *testing.T) {
	run := func(name string, access hwio.Access, check func(*remote)) {
		t.Run(name, func(t *testing.T) { check(s.newRemote(t, access)) })
	}
	run("Read", hwio.ReadOnly, (*remote).read)
	run("WriteAndFlush", hwio.ReadWrite, (*remote).writeAndFlush)
	run("Signal", hwio.ReadWrite, (*remote).signal)
	run("ManyAtOnce", hwio.ReadOnly, func(r *remote) { r.manyAtOnce(min(s.count(1000), 3000)) })
	run("WriteToReadOnly", hwio.ReadOnly, func(r *remote) { r.refused(r.op(hwio.OpWrite, 0, 8)) })
	run("OutOfBounds", hwio.ReadWrite, (*remote).outOfBounds)
	run("ForgedKeys", hwio.ReadWrite, (*remote).forgedKeys)
	run("Revoked", hwio.ReadWrite, (*remote).revoked)
}

func (s *suite) newRemote(t *testing.T, access hwio.Access) *remote {
	a, b := s.connect(t)
	r := &remote{t: t, a: a, b: b, initiator: capability[hwio.RDMA](t, a.conn), target: capability[hwio.RDMA](t, b.conn)}
	r.local, r.guarded = pattern(1, windowBytes), pattern(2, windowBytes+2*guardBytes)
	r.window = r.guarded[guardBytes:][:windowBytes]

	var err error
	r.registration, err = r.initiator.Domain().Register(hostMemory(r.local))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.registration.Close()) })
	window, err := r.target.Expose(hostMemory(r.window), access)
	require.NoError(t, err)
	r.revoke = sync.OnceFunc(func() { assert.NoError(t, window.Close()) })
	t.Cleanup(r.revoke)
	r.key = b.carry(a, window.Key())
	return r
}

// op moves the same span of local and the window.
func (r *remote) op(kind hwio.OpKind, offset, size int) *hwio.Op {
	return &hwio.Op{Kind: kind, Local: r.local[offset:][:size], Registration: r.registration, Key: r.key, Offset: offset}
}

// do starts ops, waits for them all, and joins their errors.
func (r *remote) do(ops ...*hwio.Op) (err error) {
	r.t.Helper()
	for _, op := range ops {
		r.initiator.Start(op)
	}
	require.Empty(r.t, r.a.completed, "an operation completed outside Poll")
	r.a.bell.Heat()
	await(r.t, "completions", func() bool { return len(r.a.completed) >= len(ops) }, r.a, r.b)
	for _, op := range ops {
		opErr, completed := r.a.completed[op]
		require.True(r.t, completed, "Complete reported an operation that was not started")
		err = errors.Join(err, opErr)
	}
	clear(r.a.completed)
	return err
}

func (r *remote) read() {
	for _, size := range []int{0, 1, 4097, windowBytes} {
		clear(r.local)
		offset := windowBytes - size
		require.NoError(r.t, r.do(r.op(hwio.OpRead, offset, size)))
		requireBytes(r.t, r.window[offset:], r.local[offset:], "what was read")
		requireBytes(r.t, make([]byte, offset), r.local[:offset], "memory before what was read")
	}
}

func (r *remote) writeAndFlush() {
	want := bytes.Clone(r.guarded)
	for _, size := range []int{0, 1, 4097, windowBytes} {
		offset := windowBytes - size
		require.NoError(r.t, r.do(r.op(hwio.OpWrite, offset, size), &hwio.Op{Kind: hwio.OpFlush}))
		copy(want[guardBytes+offset:], r.local[offset:])
		requireBytes(r.t, want, r.guarded, "the window and its guards")
	}
}

func (r *remote) signal() {
	if !r.initiator.CanSignal() {
		r.t.Skip("the connection cannot signal")
	}
	r.b.onDeliver = func(hwio.Frame) bool {
		assert.True(r.t, bytes.Equal(r.local, r.window), "a signal overtook a write")
		return true
	}
	signal := frame(77, 0)
	require.NoError(r.t, r.do(r.op(hwio.OpWrite, 0, windowBytes), &hwio.Op{Kind: hwio.OpSignal, Header: signal.Header}))
	r.b.expect([]hwio.Frame{signal}, r.a)
}

// manyAtOnce starts more operations than a device's queue is likely to hold.
func (r *remote) manyAtOnce(count int) {
	const size = 100
	ops := make([]*hwio.Op, count)
	for i := range ops {
		ops[i] = r.op(hwio.OpRead, i*size, size)
	}
	require.NoError(r.t, r.do(ops...))
	requireBytes(r.t, r.window[:count*size], r.local[:count*size], "what was read")
}

// refused checks that op fails, touches nothing and spares the connection. A
// write may report its failure through the flush that follows it.
func (r *remote) refused(op *hwio.Op) {
	r.t.Helper()
	local, guarded := bytes.Clone(r.local), bytes.Clone(r.guarded)
	require.Error(r.t, r.do(op, &hwio.Op{Kind: hwio.OpFlush}))
	requireBytes(r.t, local, r.local, "local memory")
	requireBytes(r.t, guarded, r.guarded, "the window and its guards")
	requireUsable(r.a, r.b)
}

func (r *remote) outOfBounds() {
	for _, kind := range []hwio.OpKind{hwio.OpRead, hwio.OpWrite} {
		for _, offset := range []int{-1, windowBytes - 7, math.MaxInt} {
			op := r.op(kind, 0, 8)
			op.Offset = offset
			r.refused(op)
		}
	}
	r.read()
}

func (r *remote) forgedKeys() {
	for _, key := range forgeries() {
		op := r.op(hwio.OpRead, 0, 8)
		op.Key = key
		r.refused(op)
	}
	r.read()
}

func (r *remote) revoked() {
	r.revoke()
	r.refused(r.op(hwio.OpWrite, 0, 8))
	r.refused(r.op(hwio.OpRead, 0, 8))
}
