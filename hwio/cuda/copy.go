//go:build linux && (amd64 || arm64) && !tagwire_portable

package cuda

import (
	"errors"
	"runtime"

	"github.com/tagwire/tagwire/hwio"
)

// allocation is immutable once Detect has returned it.
type allocation struct {
	driver *driver
	kind   hwio.MemoryKind
	flags  hwio.MemoryFlags
	home   place // where its copies run
}

func (a *allocation) Kind() hwio.MemoryKind   { return a.kind }
func (a *allocation) Flags() hwio.MemoryFlags { return a.flags }

func (a *allocation) CopyToHost(dst, src []byte) error {
	return a.transfer("cuMemcpyDtoHAsync", dst, src, func(n uintptr) result {
		return a.driver.CopyToHost(&dst[0], addressOf(src), n, streamPerThread)
	})
}

func (a *allocation) CopyFromHost(dst, src []byte) error {
	return a.transfer("cuMemcpyHtoDAsync", src, dst, func(n uintptr) result {
		return a.driver.CopyToDevice(addressOf(dst), &src[0], n, streamPerThread)
	})
}

// transfer starts a copy and waits for it. The thread's own stream lets lanes
// copy at once, and does not wait for kernels on the program's own streams.
func (a *allocation) transfer(call string, host, gpu []byte, start func(n uintptr) result) error {
	n := min(len(host), len(gpu))
	if n == 0 {
		return nil
	}
	var pinner runtime.Pinner // the driver has host until the stream is done
	pinner.Pin(&host[0])
	defer pinner.Unpin()

	d := a.driver
	return d.within(a.home, func() error {
		if err := d.check(call, start(uintptr(n))); err != nil {
			return err
		}
		return d.check("cuStreamSynchronize", d.StreamSynchronize(streamPerThread))
	})
}

// place is a context, or if that is 0, the primary context of a device.
type place struct {
	context context
	device  device // an ordinal
}

// within runs f with p current. The driver keeps that for each thread, so the
// goroutine stays on one, and leaves it as it was.
func (d *driver) within(p place, f func() error) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	if p.context == 0 {
		var dev device
		if err := d.check("cuDeviceGet", d.DeviceGet(&dev, p.device)); err != nil {
			return err
		}
		if err := d.check("cuDevicePrimaryCtxRetain", d.PrimaryCtxRetain(&p.context, dev)); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, d.releasePrimary(dev)) }()
	}
	if err := d.check("cuCtxPushCurrent", d.CtxPush(p.context)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.check("cuCtxPopCurrent", d.CtxPop(new(context)))) }()
	return f()
}

// releasePrimary keeps the first reference for good. Otherwise a program that
// holds none would have the context built and destroyed for every fragment.
func (d *driver) releasePrimary(dev device) error {
	d.mu.Lock()
	first := !d.kept[dev]
	d.kept[dev] = true
	d.mu.Unlock()
	if first {
		return nil
	}
	return d.check("cuDevicePrimaryCtxRelease", d.PrimaryCtxRelease(dev))
}
