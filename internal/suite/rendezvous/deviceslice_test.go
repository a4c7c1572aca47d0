package rendezvous

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/rig"
	"github.com/tagwire/tagwire/internal/testmem"
)

func TestASmallSliceOfADeviceRegionIsNeverTouched(t *testing.T) {
	device := testmem.NewDevice(t)
	rig.Each(t, func(t *testing.T, s rig.Setup) {
		data, source := rig.Pattern(1, 8), device.Alloc(t, 8, 0)
		source.Fill(data)
		sender := s.Worker(t)
		_, err := sender.Register(source.Bytes(), tagwire.Local)
		require.NoError(t, err)
		a, b := rig.Connect(t, sender, s.Worker(t))

		ctx, buf := rig.Context(t), make([]byte, 8)
		require.NoError(t, tagwire.WaitAll(a.SendAsync(ctx, 1, source.Bytes()), b.RecvAsync(ctx, tagwire.Exact(1), buf)))
		rig.SameBytes(t, data, buf)
	})
}
