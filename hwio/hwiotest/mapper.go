package hwiotest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

const segmentBytes = 64 << 10

func (s *suite) mapper(t *testing.T) {
	t.Run("ReadOnly", func(t *testing.T) {
		a, b := s.connect(t)
		segment, mapping := share(t, a, b, hwio.ReadOnly)
		copy(segment.Bytes(), pattern(1, segmentBytes))
		requireBytes(t, segment.Bytes(), mapping.Bytes(), "the mapping")
	})
	t.Run("ReadWrite", func(t *testing.T) {
		a, b := s.connect(t)
		segment, mapping := share(t, a, b, hwio.ReadWrite)
		copy(mapping.Bytes(), pattern(2, segmentBytes))
		requireBytes(t, pattern(2, segmentBytes), segment.Bytes(), "the segment")
	})
	t.Run("Live", func(t *testing.T) {
		a, b := s.connect(t)
		segment, mapping := share(t, a, b, hwio.ReadOnly)
		_, other := share(t, a, b, hwio.ReadOnly)
		copy(segment.Bytes(), pattern(3, segmentBytes))
		assert.True(t, mapping.Live())
		segment.Close()
		assert.False(t, mapping.Live(), "Live after the segment closed")
		assert.True(t, other.Live(), "Live after another segment closed")
		requireUsable(a, b)
		b.close()
		requireBytes(t, pattern(3, segmentBytes), mapping.Bytes(), "a mapping that is still open")
	})
	t.Run("ForgedHandles", func(t *testing.T) {
		a, b := s.connect(t)
		mapper := capability[hwio.Mapper](t, b.conn)
		for _, handle := range forgeries() {
			_, err := mapper.Map(handle)
			assert.Error(t, err, "a forged handle of %d bytes", len(handle))
		}
		requireUsable(a, b)
	})
}

// share maps a new segment of a's at b, until the test ends.
func share(t *testing.T, a, b *end, access hwio.Access) (*Segment, hwio.Mapping) {
	t.Helper()
	sharer, mapper := capability[hwio.Mapper](t, a.conn), capability[hwio.Mapper](t, b.conn)
	segment := NewSegment(t, segmentBytes)
	handle, err := sharer.Share(segment, access)
	require.NoError(t, err)
	mapping, err := mapper.Map(a.carry(b, handle))
	require.NoError(t, err)
	t.Cleanup(mapping.Close)
	assert.Equal(t, access, mapping.Access())
	return segment, mapping
}
