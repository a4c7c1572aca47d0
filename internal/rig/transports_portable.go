//go:build !linux || tagwire_portable

package rig

var builtIn = []string{"tcp"}
