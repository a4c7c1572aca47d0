//go:build !linux || tagwire_portable

package shm

import (
	"fmt"

	"github.com/tagwire/tagwire/hwio"
)

func (transport) Open(hwio.Options) (hwio.Interface, error) {
	return nil, fmt.Errorf("%w: shared memory needs Linux, and a build without the tagwire_portable tag",
		hwio.ErrUnsupported)
}
