// Package property runs property tests from a fixed seed, so that every run tries the same cases.
package property

import (
	"flag"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

var fixSeed = sync.OnceValue(func() error {
	seed := flag.Lookup("rapid.seed").Value
	if seed.String() != "0" {
		return nil
	}
	return seed.Set("1")
})

// Check is rapid.Check, with seed 1 unless -rapid.seed or RAPID_SEED gives another.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if err := fixSeed(); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, property)
}
