//go:build race && !tagwire_portable

package shm

import "sync/atomic"

var raceClock atomic.Uint64

// tellRaceDetector orders the caller after all earlier callers. The detector
// cannot see through a mapping, and should know, as it does for sockets, that a
// send happens before its receive.
func tellRaceDetector() { raceClock.Add(1) }
