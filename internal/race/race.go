// Package race tells the race detector what it cannot see through a mapping or a
// raw system call: that a send happens before its receive, as on a net.Conn.
package race

import "sync/atomic"

var clock atomic.Uint64

// Sync orders the caller after all earlier callers. It costs nothing unless the
// detector is on.
func Sync() {
	if Enabled {
		clock.Add(1)
	}
}
