//go:build !linux || tagwire_portable

package shm

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

func TestRegisteredButUnavailable(t *testing.T) {
	require.Contains(t, hwio.Transports(), Transport())
	_, err := Transport().Open(hwio.Options{})
	require.ErrorIs(t, err, hwio.ErrUnsupported)
	require.ErrorContains(t, err, "needs Linux")
}
