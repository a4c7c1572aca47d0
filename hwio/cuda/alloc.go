//go:build linux && (amd64 || arm64) && !tagwire_portable

package cuda

import (
	"errors"
	"fmt"
)

func alloc(gpu, n int) (*Buffer, error) {
	if err := available(); err != nil {
		return nil, err
	}
	d := system
	var count int32
	if d.DeviceGetCount(&count); gpu < 0 || gpu >= int(count) {
		return nil, fmt.Errorf("cuda: there is no GPU %d: want 0 to %d", gpu, count-1)
	}
	home, err := d.use(0, device(gpu))
	if err != nil {
		return nil, fmt.Errorf("cuda: %w", err)
	}
	var at *byte
	if err := d.within(home.handle, func() error { return d.check("cuMemAlloc", d.Alloc(&at, uintptr(n))) }); err != nil {
		return nil, fmt.Errorf("cuda: allocate %d bytes: %w", n, errors.Join(err, home.release()))
	}
	b := &Buffer{addresses: deviceSlice(at, n), copies: &allocation{home: home}}
	b.free = func() error {
		err := d.freeWithin(home.handle, func() error { return d.check("cuMemFree", d.Free(addressOf(b.addresses))) })
		return errors.Join(err, home.release())
	}
	return b, nil
}
