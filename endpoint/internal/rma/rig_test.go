package rma

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/memh"
)

// rig is an engine without an actor or lanes, and its host. No pass ever runs, so a
// test sees what is queued, and plays the routes itself.
type rig struct {
	Engine
	t                testing.TB
	lowered, retired int
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t}
	r.Wiring = Wiring{Host: r, Memory: memh.NewTable(nil)}
	t.Cleanup(func() { require.NoError(t, r.Memory.Close()) })
	r.initiator.init(&r.Engine)
	r.target.init(&r.Engine)
	r.initiator.scheduled, r.target.scheduled = true, true
	return r
}

func (*rig) Wrap(err error) error { return fmt.Errorf("the peer: %w", err) }
func (r *rig) BarrierLowered()    { r.lowered++ }
func (r *rig) Retired()           { r.retired++ }
func (*rig) AwaitsPeer()          {}

func (r *rig) region(size int, access hwio.Access) *memh.Region {
	region, err := r.Memory.Register(make([]byte, size), access)
	require.NoError(r.t, err)
	return region
}

// outcome stands in for an operation's future.
type outcome struct {
	resolutions int
	err         error
}

func (o *outcome) resolve(err error) { o.resolutions, o.err = o.resolutions+1, err }

// started is an operation that the initiator has taken.
type started struct {
	*operation // another's, once it has succeeded
	outcome
	handle *handle
}

// start does what Launch and the endpoint's actor would.
func (r *rig) start(op *Op[uint64]) *started {
	s := &started{operation: op.op, handle: &op.handle}
	op.future, op.op.epoch = &s.outcome, r.initiator.epoch.Load()
	require.NoError(r.t, r.initiator.reserve(r.t.Context(), s.operation))
	r.OnMessage(s.operation)
	return s
}

// issue takes the next run of a track as if a request had carried it off. It
// returns nil if there is none that may go.
func (r *rig) issue(t *track) *operation {
	for t.current.op == nil {
		if !r.initiator.takeRun(t) {
			return nil
		}
	}
	op := t.current.op
	t.current = run{}
	op.issuing--
	op.asked++
	r.initiator.settle(op)
	return op
}

// answer plays the peer's answer to one request of op.
func (r *rig) answer(op *operation) {
	op.asked--
	r.initiator.settle(op)
}

func count(bytes uint64) uint64 { return bytes }
