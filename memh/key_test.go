package memh

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

func TestKeyTravels(t *testing.T) {
	table := newTable(t)
	k := alloc(t, table, 300, hwio.ReadOnly).Key()
	assert.NotEqual(t, k, alloc(t, table, 300, hwio.ReadOnly).Key())

	data, err := k.MarshalBinary()
	require.NoError(t, err)
	text, err := json.Marshal(k)
	require.NoError(t, err)
	var fromData, fromText Key
	require.NoError(t, fromData.UnmarshalBinary(data))
	require.NoError(t, json.Unmarshal(text, &fromText))
	assert.Equal(t, k, fromData)
	assert.Equal(t, k, fromText)
	assert.Equal(t, hwio.ReadOnly, fromText.Access())
}

func TestEditedKeyGainsNothing(t *testing.T) {
	table := newTable(t)
	k := register(t, table, make([]byte, 8), hwio.ReadOnly).Key()
	k.length, k.access = 100, hwio.ReadWrite
	assert.ErrorIs(t, try(table, k, 0, 8, hwio.ReadWrite), hwio.ErrAccess)
	assert.ErrorIs(t, try(table, k, 0, 9, hwio.ReadOnly), hwio.ErrAccess)
}

func TestBadKeys(t *testing.T) {
	good, err := Key{}.MarshalBinary()
	require.NoError(t, err)
	with := func(i int, b byte) []byte { return slices.Replace(slices.Clone(good), i, i+1, b) }
	var k Key
	assert.ErrorContains(t, k.UnmarshalBinary(nil), "0 bytes long")
	assert.ErrorContains(t, k.UnmarshalBinary(good[:26]), "26 bytes long")
	assert.ErrorContains(t, k.UnmarshalBinary(with(0, 2)), "version 2")
	assert.ErrorContains(t, k.UnmarshalBinary(with(1, 3)), "corrupt")
	assert.ErrorContains(t, k.UnmarshalBinary(with(10, 0x80)), "corrupt")
	assert.ErrorContains(t, k.UnmarshalText([]byte("!!")), "base64url")
}

func TestPrintedKeyHidesItsSecret(t *testing.T) {
	k := alloc(t, newTable(t), 300, hwio.ReadWrite).Key()
	const want = "key(300 bytes, read-write)"
	for _, verb := range []string{"%v", "%+v", "%#v", "%s"} {
		assert.Equal(t, want, fmt.Sprintf(verb, k))
	}
	var log strings.Builder
	slog.New(slog.NewJSONHandler(&log, nil)).Info("granted", "key", k)
	assert.Contains(t, log.String(), want)
}

func FuzzKey(f *testing.F) {
	seed, err := Key{length: 5, access: hwio.ReadOnly, mappable: true}.MarshalBinary()
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var k Key
		if k.UnmarshalBinary(data) != nil {
			require.Zero(t, k)
			return
		}
		again, err := k.MarshalBinary()
		require.NoError(t, err)
		require.Equal(t, data, again, "%v", k.String())
	})
}
