//go:build !tagwire_portable

package shm

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
)

// limitAddresses leaves the process that much more address space, until the test ends.
func limitAddresses(t *testing.T, spare uint64) {
	var before unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_AS, &before))
	statm, err := os.ReadFile("/proc/self/statm")
	require.NoError(t, err)
	var pages uint64
	_, err = fmt.Sscan(string(statm), &pages)
	require.NoError(t, err)
	if err := unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: pages*pageBytes + spare, Max: before.Max}); err != nil {
		unavailable(t, "a higher limit on address space", err)
	}
	t.Cleanup(func() { require.NoError(t, unix.Setrlimit(unix.RLIMIT_AS, &before)) })
}

func TestPeersLeaveTheProgramRoomUnderAnAddressLimit(t *testing.T) {
	const spare, segmentBytes = 2 << 30, 32 << 20
	segment, err := memoryFile("segment", segmentBytes, sizeSeals)
	require.NoError(t, err)
	defer closeFile(segment)
	rings, err := createFile()
	require.NoError(t, err)
	defer closeFile(rings)
	limitAddresses(t, spare)

	var held []*mapping
	fill := func(one func() (*mapping, error)) (bytes int) {
		for bytes < spare*3/4 {
			m, err := one()
			if err != nil {
				require.ErrorIs(t, err, hwio.ErrTooLarge)
				break
			}
			held, bytes = append(held, m), bytes+len(m.bytes)
		}
		return bytes
	}
	for range 2 { // the second round finds the room given back
		ofSegments := fill(func() (*mapping, error) { return mapSegment(segment, hwio.ReadOnly, maxPeerSegmentBytes) })
		require.Greater(t, ofSegments, spare/8)
		require.Less(t, ofSegments, spare/3)
		ofRings := fill(func() (*mapping, error) { return mapFile(rings) })
		require.Greater(t, ofRings, spare/8, "segments leave room for new peers")
		require.Less(t, ofSegments+ofRings, spare*2/3)
		for _, m := range held {
			m.release()
		}
		held = nil
	}
}
