// Package streams holds the end-to-end tests of streams.
package streams
