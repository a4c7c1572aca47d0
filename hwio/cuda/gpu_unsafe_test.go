//go:build linux && (amd64 || arm64) && !tagwire_portable

package cuda

import (
	"crypto/rand"
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

func TestRealGPU(t *testing.T) {
	if err := Available(); err != nil {
		t.Skip(err)
	}
	handle, err := purego.Dlopen(library, purego.RTLD_NOW)
	require.NoError(t, err)
	// Arguments past a function's own are ignored, so one type serves all three.
	type allocator func(at **byte, n, extra uintptr) result
	var free func(at address) result
	purego.RegisterLibFunc(&free, handle, "cuMemFree_v2")

	const size, attachGlobal = 3 << 20, 1
	for _, c := range []struct {
		symbol string
		extra  uintptr
		kind   hwio.MemoryKind
	}{
		{"cuMemAlloc_v2", 0, Device},
		{"cuMemAllocManaged", attachGlobal, Managed},
		{"cuMemAllocAsync", uintptr(streamPerThread), Managed},
	} {
		t.Run(c.symbol, func(t *testing.T) {
			var alloc allocator
			purego.RegisterLibFunc(&alloc, handle, c.symbol)
			var at *byte
			require.NoError(t, system.within(place{}, func() error {
				if err := system.check(c.symbol, alloc(&at, size, c.extra)); err != nil {
					return err
				}
				return system.check("cuStreamSynchronize", system.StreamSynchronize(streamPerThread))
			}))
			buf := unsafe.Slice(at, size)
			defer func() {
				assert.NoError(t, system.within(place{}, func() error { return system.check("cuMemFree", free(addressOf(buf))) }))
			}()

			a, err := system.Detect(buf[1:])
			require.NoError(t, err)
			require.NotNil(t, a)
			assert.Equal(t, c.kind, a.Kind())
			if c.symbol == "cuMemAllocAsync" {
				assert.Zero(t, a.Flags())
			}
			want, got := make([]byte, size-1), make([]byte, size-1)
			_, _ = rand.Read(want)
			require.NoError(t, a.CopyFromHost(buf[1:], want))
			require.NoError(t, a.CopyToHost(got, buf[1:]))
			assert.Equal(t, want, got)
		})
	}

	a, err := system.Detect(make([]byte, size))
	assert.NoError(t, err)
	assert.Nil(t, a, "Go memory")
}
