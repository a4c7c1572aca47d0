package perf

import (
	"fmt"
	"os"
	"runtime"
	"strings"
)

// mallocs counts this process's heap allocations so far. It stops the world.
func mallocs() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}

// peakResident is the most bytes that this process has had in memory, or 0 where
// the system does not say.
func peakResident() int64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	if _, err := fmt.Sscan(line, &kib); err != nil {
		return 0
	}
	return kib << 10
}
