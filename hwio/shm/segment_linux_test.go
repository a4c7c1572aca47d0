//go:build !tagwire_portable

package shm

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
)

var lastSegment atomic.Uint64

// segment is a minimal hwio.Segment.
type segment struct {
	id   uint64
	fd   int
	file []byte

	mu       sync.Mutex
	watchers map[*func()]bool
}

// memoryFile returns a memory file with those seals.
func memoryFile(name string, size, seals int) (int, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return noFile, err
	}
	if err = unix.Ftruncate(fd, int64(size)); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	}
	return fd, err
}

// openSegment returns a segment of size bytes that starts with data.
func openSegment(size int, data []byte) (*segment, error) {
	size += hwio.SegmentHeader
	fd, err := memoryFile("test-segment", size, sizeSeals)
	if err != nil {
		return nil, err
	}
	file, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	liveWord(file).Store(1)
	copy(file[hwio.SegmentHeader:], data)
	return &segment{id: lastSegment.Add(1), fd: fd, file: file, watchers: map[*func()]bool{}}, nil
}

func newSegment(t testing.TB, data []byte) *segment {
	s, err := openSegment(len(data), data)
	require.NoError(t, err)
	t.Cleanup(s.close)
	return s
}

func (s *segment) ID() uint64                          { return s.id }
func (s *segment) Descriptor(hwio.Access) (int, error) { return s.fd, nil }

func (s *segment) OnClose(f func()) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers[&f] = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watchers, &f)
	}
}

func (s *segment) memory() hwio.Memory {
	m := hostMemory(s.file[hwio.SegmentHeader:])
	m.Segment, m.Offset = s, hwio.SegmentHeader
	return m
}

// close calls the watchers with the lock held, which a connection must allow.
func (s *segment) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		return
	}
	liveWord(s.file).Store(0)
	for f := range s.watchers {
		(*f)()
	}
	_ = unix.Munmap(s.file)
	closeFile(s.fd)
	s.file = nil
}
