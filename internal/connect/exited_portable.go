//go:build !linux || tagwire_portable

package connect

// exited is never asked, since no peer's PID is known here.
func exited(int) bool { return false }
