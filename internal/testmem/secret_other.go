//go:build !linux

package testmem

import "testing"

// Secret skips the test, since only Linux has secret memory.
func Secret(tb testing.TB, _ int) []byte {
	tb.Helper()
	tb.Skip("only Linux has memfd_secret")
	return nil
}
