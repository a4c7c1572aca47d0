//go:build linux && (amd64 || arm64) && !tagwire_portable

package verbs

import "context"

// gateWidth is how many calls pass a gate at once. Each occupies a thread, which
// the runtime then keeps.
const gateWidth = 2

// gate bounds set-up calls that wait for the kernel or the device.
type gate chan struct{}

func newGate() gate { return make(gate, gateWidth) }

// run makes the calls in their turn, unless ctx ends first. Neither they nor the
// caller may hold the port's lock.
func (g gate) run(ctx context.Context, calls func() error) error {
	select {
	case g <- struct{}{}:
		defer func() { <-g }()
		return calls()
	case <-ctx.Done():
		return ctx.Err()
	}
}
