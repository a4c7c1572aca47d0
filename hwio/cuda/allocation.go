//go:build linux && (amd64 || arm64) && !tagwire_portable

package cuda

import (
	"runtime"

	"github.com/tagwire/tagwire/hwio"
)

// allocation is the memory of one region. It is immutable once Detect has returned it.
type allocation struct {
	home  contextRef // where its copies run
	kind  hwio.MemoryKind
	flags hwio.MemoryFlags

	dmaBuf, needsFlush bool
	shared             sharedBuffer // if it is hwio.Shareable
}

func (a *allocation) Kind() hwio.MemoryKind   { return a.kind }
func (a *allocation) Flags() hwio.MemoryFlags { return a.flags }
func (a *allocation) RegionClosed() error     { return a.home.release() }

func (a *allocation) CopyToHost(dst, src []byte) error {
	return a.transfer("cuMemcpyDtoHAsync", dst, src, func(n uintptr, s stream) result {
		return a.home.CopyToHost(&dst[0], addressOf(src), n, s)
	})
}

func (a *allocation) CopyFromHost(dst, src []byte) error {
	return a.transfer("cuMemcpyHtoDAsync", src, dst, func(n uintptr, s stream) result {
		return a.home.CopyToDevice(addressOf(dst), &src[0], n, s)
	})
}

func (a *allocation) transfer(call string, host, gpu []byte, start func(n uintptr, s stream) result) error {
	n := min(len(host), len(gpu))
	if n == 0 {
		return nil
	}
	var pinner runtime.Pinner // the driver has host until the copy is done
	pinner.Pin(&host[0])
	defer pinner.Unpin()
	return a.home.copy(call, n >= longHostCopy, func(s stream) result { return start(uintptr(n), s) })
}

// PinHost page-locks buf for every context. That lapses if this one is destroyed, so
// only the driver can say whether it still holds.
func (a *allocation) PinHost(buf []byte) (unpin func() error, err error) {
	d := a.home.driver
	if d.pinnedIn(buf) != 0 {
		return nil, nil
	}
	err = d.within(a.home.handle, func() error {
		return d.check("cuMemHostRegister", d.HostRegister(&buf[0], uintptr(len(buf)), hostPortable))
	})
	if err != nil {
		return nil, err
	}
	return func() error {
		handle := d.pinnedIn(buf)
		if handle == 0 {
			return nil
		}
		return d.freeWithin(handle, func() error { return d.check("cuMemHostUnregister", d.HostUnregister(&buf[0])) })
	}, nil
}

// pinnedIn returns the context that has page-locked buf, or 0.
func (d *driver) pinnedIn(buf []byte) context {
	if info, r := d.pointerInfo(addressOf(buf)); r == success && info.memoryType == memoryTypeHost {
		return info.context
	}
	return 0
}
