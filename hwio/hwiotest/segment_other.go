//go:build !linux

package hwiotest

import "testing"

func (*Segment) open(t *testing.T, _ int) {
	t.Helper()
	t.Skip("a segment needs Linux's memory files")
}

func (*Segment) setLive(uint32) {}
