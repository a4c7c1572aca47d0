//go:build !tagwire_portable

package shm

import (
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
)

const (
	// sizeSeals keep a peer from truncating a file, which would turn an access
	// to its mapping into SIGBUS.
	sizeSeals = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW
	// fileSeals also keep it from adding seals of its own.
	fileSeals = sizeSeals | unix.F_SEAL_SEAL
)

var pageBytes = uint64(os.Getpagesize())

// createFile returns a connection's memory file. It has no pages yet.
func createFile() (fd int, err error) {
	const name, flags = "tagwire-shm", unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	// Hardened kernels insist on the flag that those before 6.3 reject.
	if fd, err = unix.MemfdCreate(name, flags|unix.MFD_NOEXEC_SEAL); err != nil {
		if fd, err = unix.MemfdCreate(name, flags); err != nil {
			return noFile, os.NewSyscallError("memfd_create", err)
		}
	}
	if err = unix.Ftruncate(fd, int64(fileBytes)); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, fileSeals)
	}
	if err != nil {
		_ = unix.Close(fd)
		return noFile, fmt.Errorf("size and seal a memory file: %w", err)
	}
	return fd, nil
}

// sealedSize returns the size of a file from the peer, if it is safe to map.
func sealedSize(fd, seals int) (int64, error) {
	if got, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0); err != nil || got&seals != seals {
		return 0, fmt.Errorf("%w: the descriptor is not a sealed memory file", hwio.ErrProtocol)
	}
	// A hole in a file of huge pages is SIGBUS once their pool is empty.
	var fs unix.Statfs_t
	if err := unix.Fstatfs(fd, &fs); err != nil || fs.Type != unix.TMPFS_MAGIC {
		return 0, fmt.Errorf("%w: the memory file is not made of ordinary pages", hwio.ErrProtocol)
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return 0, os.NewSyscallError("fstat", err)
	}
	return stat.Size, nil
}

// mapFile maps a connection's memory file. The caller keeps fd.
func mapFile(fd int) (*mapping, error) {
	size, err := sealedSize(fd, fileSeals)
	if err != nil {
		return nil, err
	}
	if size != int64(fileBytes) {
		return nil, fmt.Errorf("%w: the memory file has %d bytes, not %d", hwio.ErrProtocol, size, fileBytes)
	}
	m, err := newMapping(fd, fileBytes, hwio.ReadWrite, ringsDivisor)
	if err == nil {
		_ = unix.Madvise(m.bytes, unix.MADV_NOHUGEPAGE) // keeps it sparse, where huge pages are the default
	}
	return m, err
}

// mapping is a mapped file. The last of its holders unmaps it.
type mapping struct {
	bytes    []byte
	access   hwio.Access
	holders  atomic.Int64
	unmapped func() // optional
}

// newMapping returns a mapping that the caller holds. Divisor is for takeAddresses.
func newMapping(fd, size int, access hwio.Access, divisor int64) (*mapping, error) {
	if !takeAddresses(int64(size), divisor) {
		return nil, errAddresses
	}
	protection := unix.PROT_READ
	if access == hwio.ReadWrite {
		protection |= unix.PROT_WRITE
	}
	bytes, err := unix.Mmap(fd, 0, size, protection, unix.MAP_SHARED)
	if err != nil {
		mappedBytes.Add(-int64(size))
		return nil, os.NewSyscallError("mmap", err)
	}
	m := &mapping{bytes: bytes, access: access}
	m.holders.Store(1)
	return m, nil
}

// hold keeps the mapping until release. It fails if that is too late.
func (m *mapping) hold() bool {
	for {
		n := m.holders.Load()
		if n == 0 {
			return false
		}
		if m.holders.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

func (m *mapping) release() {
	if m.holders.Add(-1) != 0 {
		return
	}
	_ = unix.Munmap(m.bytes) // fails only for what is not a mapping
	mappedBytes.Add(-int64(len(m.bytes)))
	if m.unmapped != nil {
		m.unmapped()
	}
}

// discard frees the whole pages within b, in both processes. They read as zero
// afterwards.
func discard(b []byte) {
	skip := -addressOf(b) % pageBytes
	if size := uint64(len(b)); size >= skip+pageBytes {
		_ = unix.Madvise(b[skip:][:(size-skip)&^(pageBytes-1)], unix.MADV_REMOVE) // failure costs only memory
	}
}
