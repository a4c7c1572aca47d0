package hwiotest

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tagwire/tagwire/hwio"
)

var lastSegmentID atomic.Uint64

// Segment is an [hwio.Segment] for tests.
type Segment struct {
	id                  uint64
	readOnly, readWrite *os.File
	mapped              []byte // the header and the data

	closed context.Context
	close  context.CancelFunc
	hooks  sync.WaitGroup // OnClose functions that have neither run nor been stopped
}

// NewSegment returns a live segment with size bytes of data, which stay mapped
// until the test ends. It skips the test everywhere but on Linux.
func NewSegment(t *testing.T, size int) *Segment {
	t.Helper()
	s := &Segment{id: 1<<62 + lastSegmentID.Add(1)} // clear of the IDs of real segments
	s.closed, s.close = context.WithCancel(context.Background())
	s.open(t, hwio.SegmentHeader+size)
	t.Cleanup(s.Close)
	s.setLive(1)
	return s
}

// Bytes is the data after the header.
func (s *Segment) Bytes() []byte { return s.mapped[hwio.SegmentHeader:] }

// Memory describes size bytes of the data, from offset.
func (s *Segment) Memory(offset, size int) hwio.Memory {
	m := hostMemory(s.Bytes()[offset : offset+size])
	m.Segment, m.Offset = s, hwio.SegmentHeader+offset
	return m
}

// ID implements [hwio.Segment].
func (s *Segment) ID() uint64 { return s.id }

// Descriptor implements [hwio.Segment].
func (s *Segment) Descriptor(access hwio.Access) (int, error) {
	switch {
	case s.closed.Err() != nil:
		return -1, hwio.ErrClosed
	case access == hwio.ReadWrite:
		return int(s.readWrite.Fd()), nil
	case access == hwio.ReadOnly:
		return int(s.readOnly.Fd()), nil
	default:
		return -1, hwio.ErrAccess
	}
}

// OnClose implements [hwio.Segment].
func (s *Segment) OnClose(f func()) (stop func()) {
	s.hooks.Add(1)
	cancel := context.AfterFunc(s.closed, func() {
		defer s.hooks.Done()
		f()
	})
	return func() {
		if cancel() {
			s.hooks.Done()
		}
	}
}

// Close marks the segment dead, and waits for the OnClose functions.
func (s *Segment) Close() {
	s.setLive(0)
	s.close()
	s.hooks.Wait()
}
