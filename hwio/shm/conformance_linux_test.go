//go:build !tagwire_portable

package shm_test

import (
	"testing"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/hwio/hwiotest"
	"github.com/tagwire/tagwire/hwio/shm"
)

func TestConformance(t *testing.T) {
	hwiotest.Run(t, func(t *testing.T) (a, b hwio.Conn) {
		return hwiotest.Connect(t, shm.Transport(), hwio.Options{})
	})
}
