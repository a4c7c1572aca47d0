//go:build !tagwire_portable

package shm

import (
	"fmt"
	"math"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
)

// Peers decide what this process maps, and the Go runtime dies when its heap meets
// RLIMIT_AS. So mappings take only a part of the room that the program leaves. Segments
// stop first, since they only save a copy.
const (
	ringsDivisor    = 2
	segmentsDivisor = 4
)

var (
	mappedBytes atomic.Int64 // of every mapping

	errAddresses = fmt.Errorf("%w: too little is left of the address-space limit (RLIMIT_AS, ulimit -v)", hwio.ErrTooLarge)
)

// takeAddresses adds size to mappedBytes, unless that would pass the room over divisor.
func takeAddresses(size, divisor int64) bool {
	total := mappedBytes.Add(size)
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &limit) != nil || limit.Cur > math.MaxInt64 {
		return true
	}
	programs := max(addressesInUse()-(total-size), 0)
	if total > (int64(limit.Cur)-programs)/divisor {
		mappedBytes.Add(-size)
		return false
	}
	return true
}

// addressesInUse returns the bytes that count against the limit, or 0 where /proc is hidden.
func addressesInUse() int64 {
	statm, _ := os.ReadFile("/proc/self/statm")
	var pages int64
	_, _ = fmt.Sscan(string(statm), &pages)
	return pages * int64(pageBytes)
}
