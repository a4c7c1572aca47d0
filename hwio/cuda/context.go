//go:build linux && (amd64 || arm64) && !tagwire_portable

package cuda

import (
	"errors"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// usedContext is what this package keeps in one of the program's contexts. It lasts
// only while a region there is open, since the program may then destroy the context.
type usedContext struct {
	*driver
	handle  context
	ordinal device
	users   int // guarded by driver.mu

	state struct {
		sync.Mutex
		idle    []*copyQueue
		imports map[*importedBuffer]struct{} // those that it has tried to open
	}
}

// contextRef is one user's share of a context.
type contextRef struct {
	*usedContext
	primary *device // the device whose primary context was retained for it, if any
}

// use returns a share of a context, or if that is 0, of a device's primary context.
func (d *driver) use(handle context, ordinal device) (ref contextRef, err error) {
	if handle == 0 {
		ref.primary = new(device)
		if err := d.check("cuDeviceGet", d.DeviceGet(ref.primary, ordinal)); err != nil {
			return ref, err
		}
		if err := d.check("cuDevicePrimaryCtxRetain", d.PrimaryCtxRetain(&handle, *ref.primary)); err != nil {
			return ref, err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if ref.usedContext = d.contexts[handle]; ref.usedContext == nil {
		ref.usedContext = &usedContext{driver: d, handle: handle, ordinal: ordinal}
		d.contexts[handle] = ref.usedContext
	}
	ref.users++
	return ref, nil
}

func (r contextRef) release() (err error) {
	r.mu.Lock()
	r.users--
	last := r.users == 0
	if last {
		delete(r.contexts, r.handle)
	}
	r.mu.Unlock()

	if last {
		err = r.empty()
	}
	if r.primary != nil {
		err = errors.Join(err, r.check("cuDevicePrimaryCtxRelease", r.PrimaryCtxRelease(*r.primary)))
	}
	return err
}

// empty follows the last copy.
func (c *usedContext) empty() (err error) {
	c.state.Lock()
	queues, imports := c.state.idle, c.state.imports
	c.state.idle, c.state.imports = nil, nil
	c.state.Unlock()

	for b := range imports {
		err = errors.Join(err, b.closeIn(c))
	}
	for _, q := range queues {
		err = errors.Join(err, c.within(c.handle, func() error { return c.destroy(q) }))
	}
	return err
}

// within runs f with a context current, and in relaxed capture mode: in the default one, a
// wait for a copy would fail, and spoil any graph that another thread was capturing. The driver
// keeps both for each thread, so the goroutine stays on one, and leaves it as it was.
func (d *driver) within(handle context, f func() error) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	if err := d.check("cuCtxPushCurrent", d.CtxPush(handle)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.check("cuCtxPopCurrent", d.CtxPop(new(context)))) }()

	mode := int32(captureRelaxed)
	exchange := func() error { return d.check("cuThreadExchangeStreamCaptureMode", d.ExchangeCaptureMode(&mode)) }
	if err := exchange(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, exchange()) }()
	return f()
}

// freeWithin is within for a call that gives memory up. The driver then waits for the context's
// kernels under a lock that stops every copy, for which a kernel may itself be waiting. So this waits
// for the default stream first, which takes no such lock.
//
// That leaves out non-blocking streams, but cuCtxSynchronize would spoil a graph capture in any mode.
// This wait would spoil one on a blocking stream, and the query fails while there is one.
func (d *driver) freeWithin(handle context, free func() error) error {
	return d.within(handle, func() error {
		if d.StreamIsCapturing(defaultStream, new(int32)) == success {
			d.StreamSynchronize(defaultStream) // a failed kernel is the program's to find
		}
		return free()
	})
}

// PCIAddresses lists the GPUs that have a region, or an active primary context.
func (d *driver) PCIAddresses() (addresses []string) {
	var count int32
	if d.DeviceGetCount(&count) != success { // the program has not initialised the driver
		return nil
	}
	for ordinal := range device(count) {
		var dev device
		var active int32
		var text [32]byte
		if d.DeviceGet(&dev, ordinal) == success && d.PrimaryCtxState(dev, new(uint32), &active) == success &&
			(active != 0 || d.hasRegion(ordinal)) && d.DeviceGetPCIBusID(&text[0], int32(len(text)), dev) == success {
			addresses = append(addresses, strings.ToLower(unix.ByteSliceToString(text[:])))
		}
	}
	return addresses
}

func (d *driver) hasRegion(ordinal device) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range d.contexts {
		if c.ordinal == ordinal {
			return true
		}
	}
	return false
}
