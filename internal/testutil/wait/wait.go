// Package wait orders a test by what has happened, where synctest cannot because real
// sockets or processes take part. It imports nothing of the library, so that any
// package's tests can use it.
package wait

import (
	"os"
	"testing"
	"time"
)

// Patience bounds a test that would otherwise hang. It is no measure of speed.
var Patience = func() time.Duration {
	if os.Getenv("TWTEST_RDMA") == "1" { // emulated CPUs, which move some 5 MB a second
		return 5 * time.Minute
	}
	return 90 * time.Second
}()

// The pauses between two looks double from the first to the last.
const (
	firstPause = 20 * time.Microsecond
	lastPause  = time.Millisecond
)

// Until fails the test unless holds comes true within limit. Unlike testify's
// Eventually, it calls holds on the caller's goroutine, and starts none.
func Until(t testing.TB, limit time.Duration, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		start := time.Now()
		if holds() {
			return
		}
		if start.After(deadline) {
			t.Fatalf("not true after %v: %s", limit, what)
		}
		time.Sleep(max(pause, time.Since(start))) // a costly look leaves time for what it waits for
	}
}

// Receive returns the next value of c, and fails the test if none comes within limit.
func Receive[T any](t testing.TB, limit time.Duration, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(limit):
		t.Fatalf("nothing arrived in %v", limit)
	}
	return value
}

// Resolved reports whether a future is done, as a program that selects on it sees.
func Resolved(future interface{ Done() <-chan struct{} }) bool {
	select {
	case <-future.Done():
		return true
	default:
		return false
	}
}
