//go:build linux && (amd64 || arm64) && !tagwire_portable

package verbs

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio/verbs/internal/ibv"
	"github.com/tagwire/tagwire/hwio/verbs/internal/wire"
)

func TestSelectDevices(t *testing.T) {
	devices := []string{"mlx5_1", "mlx5_0"}
	got, named, err := selectDevices([]string{"eth0", "fe80::1"}, devices)
	require.NoError(t, err)
	assert.False(t, named)
	assert.Equal(t, []selector{{"mlx5_0", 0, anyGID}, {"mlx5_1", 0, anyGID}}, got)

	got, named, err = selectDevices([]string{"mlx5_1:2:0", "eth0", "mlx5_0:1", "mlx5_0:1"}, devices)
	require.NoError(t, err)
	assert.True(t, named)
	assert.Equal(t, []selector{{"mlx5_1", 2, 0}, {"mlx5_0", 1, anyGID}}, got)

	for _, bad := range []string{"mlx5_0:", "mlx5_0:0", "mlx5_0:-1", "mlx5_0:1:256", "mlx5_0:1:2:3"} {
		_, _, err := selectDevices([]string{bad}, devices)
		assert.ErrorContains(t, err, bad)
	}
}

func gid(text string) [16]byte { return netip.MustParseAddr(text).As16() }

func TestChooseGID(t *testing.T) {
	const v1, v2 = 1, ibv.GIDRoCEv2
	table := []ibv.GIDEntry{
		{Port: 1, Index: 0, Type: v1, GID: gid("fe80::1")},
		{Port: 1, Index: 1, Type: v2, GID: gid("fe80::1")},
		{Port: 1, Index: 2, Type: v2, GID: gid("2001:db8::1")},
		{Port: 2, Index: 3, Type: v2, GID: gid("192.0.2.2")},
		{Port: 1, Index: 4, Type: v1, GID: gid("192.0.2.1")},
		{Port: 1, Index: 5, Type: v2, GID: gid("192.0.2.1")},
	}
	for _, c := range []struct {
		entries, gid int
		ethernet     bool
		want         int // -1 for an error
	}{
		{6, anyGID, true, 5}, {5, anyGID, true, 2}, {2, anyGID, true, 1}, {1, anyGID, true, -1},
		{6, 1, true, 1}, {6, 4, true, -1}, {6, 3, true, -1}, {6, anyGID, false, 0},
	} {
		got, err := chooseGID(slices.Clone(table[:c.entries]), selector{port: 1, gid: c.gid}, c.ethernet)
		if c.want < 0 {
			assert.Error(t, err, "%+v", c)
		} else {
			assert.Equal(t, table[c.want], got, "%+v", c)
		}
	}
}

// The virtual machine has no InfiniBand, so this is its only test.
func TestInfiniBandRoutes(t *testing.T) {
	local := portState{PortAttr: ibv.PortAttr{LID: 3}, gid: ibv.GIDEntry{Port: 2, GID: gid("fe80::1")}}
	route, err := local.route(wire.Address{LID: 9, GID: gid("fe80::2")})
	require.NoError(t, err)
	assert.Equal(t, ibv.Route{Port: 2, LID: 9}, route)

	route, err = local.route(wire.Address{LID: 9, GID: gid("fe80::2"), Global: true})
	require.NoError(t, err)
	assert.Equal(t, ibv.Route{Port: 2, LID: 9, Global: true, GID: gid("fe80::2"), HopLimit: 255}, route)

	_, err = local.route(wire.Address{Ethernet: true, GID: gid("192.0.2.1")})
	assert.ErrorContains(t, err, "InfiniBand and the other on RoCE")
}
