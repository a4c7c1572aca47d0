//go:build !race

package rig

// Race says that the race detector is on.
const Race = false
