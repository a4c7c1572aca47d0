//go:build !linux || !(amd64 || arm64) || tagwire_portable

package verbs

import (
	"fmt"

	"github.com/tagwire/tagwire/hwio"
)

func (transport) Open(hwio.Options) (hwio.Interface, error) {
	return nil, fmt.Errorf("%w: RDMA needs Linux on amd64 or arm64, built without tagwire_portable", hwio.ErrUnsupported)
}
