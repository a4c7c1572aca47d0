//go:build linux && (amd64 || arm64) && !tagwire_portable

package cuda

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
)

func (d *driver) Name() string { return "cuda" }

// Detect leaves pinned host memory to the host's own handling.
func (d *driver) Detect(buf []byte) (hwio.Allocation, error) {
	at := addressOf(buf)
	// A driver that fails here, as it does until the program initialises it, has
	// no usable memory. That must not stop host memory from being registered.
	info, r := d.pointerInfo(at)
	if r != success || len(buf) == 0 {
		return nil, nil
	}
	location, vmm, err := d.vmmLocation(at)
	if err != nil || !vmm && info.memoryType != memoryTypeDevice {
		return nil, err
	}
	if left := info.size - uint64(at-info.start); info.size > 0 && uint64(len(buf)) > left {
		return nil, fmt.Errorf("the slice has %d bytes, but its allocation ends after %d", len(buf), left)
	}

	a := &allocation{driver: d, kind: Device, home: place{info.context, max(info.ordinal, 0)}}
	owner := a.home // where the memory is, with deviceCPU for no GPU
	switch {
	case vmm:
		owner = place{device: location}
		if location != deviceCPU {
			a.home = owner
		}
	case info.managed != 0:
		a.kind = Managed
		if preferred := d.preferredLocation(buf); preferred != owner.device {
			owner = place{device: preferred}
		}
	case info.context == 0:
		// Stream-ordered. Its pool may move or unmap the pages under a device.
		a.kind = Managed
		return a, nil
	}

	if a.flags, err = d.flags(buf, owner); err != nil {
		return nil, err
	}
	if a.kind == Device && !vmm {
		// Without this, a NIC could read the memory before a cuMemcpy to it has ended.
		on := uint32(1)
		if d.PointerSetAttribute(&on, pointerSyncMemops, at) != success {
			a.flags = 0
		}
	}
	return a, nil
}

// vmmLocation reports whether at is from cuMemCreate, and if so where it is.
func (d *driver) vmmLocation(at address) (location device, vmm bool, err error) {
	var handle vmmHandle
	if d.VMMRetain(&handle, at) != success {
		return deviceCPU, false, nil
	}
	var properties vmmProperties
	err = errors.Join(
		d.check("cuMemGetAllocationPropertiesFromHandle", d.VMMProperties(&properties, handle)),
		d.check("cuMemRelease", d.VMMRelease(handle)),
	)
	if properties.locationType != locationDevice {
		return deviceCPU, true, err
	}
	return properties.locationID, true, err
}

// preferredLocation is deviceCPU unless managed memory is advised to stay on a GPU.
func (d *driver) preferredLocation(buf []byte) device {
	var location device
	if d.RangeGetAttribute(&location, 4, rangePreferredLocation, addressOf(buf), uintptr(len(buf))) != success {
		return deviceCPU
	}
	return max(location, deviceCPU)
}

// flags decides whether a NIC could register buf. On a GPU that has dma-buf, it
// could if the driver will export the pages.
func (d *driver) flags(buf []byte, owner place) (flags hwio.MemoryFlags, err error) {
	if owner.device == deviceCPU || !d.hasDMABuf(owner.device) {
		return hwio.Registrable, nil
	}
	mask := address(os.Getpagesize() - 1)
	start, end := addressOf(buf)&^mask, (addressOf(buf)+address(len(buf))+mask)&^mask
	err = d.within(owner, func() error {
		var fd int32
		if d.RangeGetHandle(&fd, start, uintptr(end-start), rangeHandleDMABuf, 0) != success {
			return nil
		}
		flags = hwio.Registrable
		return os.NewSyscallError("close", unix.Close(int(fd)))
	})
	return flags, err
}

func (d *driver) hasDMABuf(ordinal device) bool {
	var dev device
	var supported int32
	return d.RangeGetHandle != nil && d.DeviceGet(&dev, ordinal) == success &&
		d.DeviceGetAttribute(&supported, deviceSupportsDMABuf, dev) == success && supported != 0
}
