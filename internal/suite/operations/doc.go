// Package operations tests what an operator sees of a worker: its counters,
// metrics, log and profile labels.
package operations
