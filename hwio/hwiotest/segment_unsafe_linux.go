package hwiotest

import (
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func (s *Segment) open(t *testing.T, size int) {
	t.Helper()
	fd, err := unix.MemfdCreate("hwiotest", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	require.NoError(t, err)
	s.readWrite = os.NewFile(uintptr(fd), "hwiotest")
	t.Cleanup(func() { assert.NoError(t, s.readWrite.Close()) })

	require.NoError(t, s.readWrite.Truncate(int64(size)))
	_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	require.NoError(t, err)

	s.readOnly, err = os.Open(fmt.Sprintf("/proc/self/fd/%d", fd))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.readOnly.Close()) })

	s.mapped, err = unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(s.mapped)) })
}

func (s *Segment) setLive(word uint32) {
	atomic.StoreUint32((*uint32)(unsafe.Pointer(&s.mapped[0])), word)
}
