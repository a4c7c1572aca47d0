// Package failover tests, through the public API, that traffic outlives broken
// connections with nothing lost or repeated.
package failover
