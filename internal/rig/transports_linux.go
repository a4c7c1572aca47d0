//go:build !tagwire_portable

package rig

var builtIn = []string{"shm", "tcp"}
