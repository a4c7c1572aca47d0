//go:build !tagwire_portable

package shm

import (
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil/proc"
)

// lendingPair returns a pair that can read by address.
func lendingPair(t *testing.T) (a, b *end) {
	a, b = pair(t)
	if err := a.CanLend(false); err != nil {
		unavailable(t, "process_vm_readv", err)
	}
	return a, b
}

func lend(t *testing.T, e *end, m hwio.Memory) hwio.Loan {
	loan, err := e.Lend(m)
	require.NoError(t, err)
	return loan
}

// lendAll fills the table of loans.
func lendAll(t *testing.T, e *end) []hwio.Loan {
	all, m := make([]hwio.Loan, maxLoans), newSegment(t, []byte{1}).memory()
	for i := range all {
		all[i] = lend(t, e, m)
	}
	_, err := e.Lend(m)
	require.ErrorIs(t, err, hwio.ErrTooLarge)
	return all
}

// transfer lends m and reads it back.
func transfer(t *testing.T, a, b *end, m hwio.Memory) ([]byte, error) {
	loan := lend(t, a, m)
	data, err := fetch(b, loan.Ticket(), len(m.Bytes))
	require.Equal(t, err == nil, loan.Recall())
	return data, err
}

func TestSlotIsReusedButItsTicketIsNot(t *testing.T) {
	a, b := lendingPair(t)
	first := lend(t, a, hostMemory([]byte{1}))
	borrowed, err := b.Borrow(first.Ticket(), 1)
	require.NoError(t, err)
	defer borrowed.Close()
	require.False(t, first.Recall())

	second := lend(t, a, hostMemory([]byte{2}))
	require.ErrorIs(t, borrowed.Read(make([]byte, 1), 0), hwio.ErrWithdrawn)
	assert.False(t, borrowed.Commit())
	assert.False(t, second.Recall())
}

func TestReusedPIDIsNoticed(t *testing.T) {
	a, b := lendingPair(t)
	loan := lend(t, a, hostMemory([]byte("another process's bytes")))
	defer loan.Recall()
	borrowed, err := b.Borrow(loan.Ticket(), 10)
	require.NoError(t, err)
	defer borrowed.Close()

	a.cookie[0]++ // as the successor would have something else there
	dst := make([]byte, 10)
	require.ErrorIs(t, borrowed.Read(dst, 0), errWrongPID)
	assert.Equal(t, make([]byte, 10), dst)
	assert.ErrorIs(t, a.CanLend(false), errWrongPID)
}

func TestUnreadableMemoryFailsOnlyItsLoan(t *testing.T) {
	const size, protection = 128 << 10, unix.PROT_READ | unix.PROT_WRITE
	check := func(t *testing.T, memory []byte) {
		defer func() { require.NoError(t, unix.Munmap(memory)) }()
		a, b := lendingPair(t)
		_, err := transfer(t, a, b, hostMemory(memory))
		require.ErrorIs(t, err, unix.EFAULT)
		_, err = transfer(t, a, b, hostMemory(pattern(size, 0)))
		require.NoError(t, err)
	}
	t.Run("in part", func(t *testing.T) {
		memory, err := unix.Mmap(noFile, 0, size, protection, unix.MAP_PRIVATE|unix.MAP_ANON)
		require.NoError(t, err)
		require.NoError(t, unix.Mprotect(memory[size/2:], unix.PROT_NONE))
		check(t, memory)
	})
	t.Run("memfd_secret", func(t *testing.T) {
		fd, err := unix.MemfdSecret(unix.O_CLOEXEC)
		if err != nil {
			t.Skip("the kernel has no memfd_secret: ", err)
		}
		defer closeFile(fd)
		require.NoError(t, unix.Ftruncate(fd, size))
		memory, err := unix.Mmap(fd, 0, size, protection, unix.MAP_SHARED)
		if err != nil {
			unavailable(t, "locked memory", err)
		}
		check(t, memory)
	})
}

func TestLoansDoNotAllocate(t *testing.T) {
	a, b := lendingPair(t)
	dst := make([]byte, 100)
	for _, m := range []hwio.Memory{hostMemory(pattern(100, 0)), newSegment(t, pattern(100, 0)).memory()} {
		var done bool
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			loan, _ := a.Lend(m)
			borrowed, _ := b.Borrow(loan.Ticket(), len(dst))
			done = borrowed.Read(dst, 0) == nil && borrowed.Commit()
			borrowed.Close()
			loan.Recall()
		}))
		assert.True(t, done)
	}
}

func TestOnlyHostMemoryIsLent(t *testing.T) {
	a, _ := pair(t)
	_, err := a.Lend(hwio.Memory{Bytes: []byte{1}, Kind: "device"})
	require.ErrorIs(t, err, hwio.ErrUnsupported)
}

func TestHugeMappedLoan(t *testing.T) {
	a, b := pair(t)
	m := newSegment(t, pattern(8<<20+100, 0)).memory()
	m.Bytes, m.Offset = m.Bytes[3:], m.Offset+3
	got, err := transfer(t, a, b, m)
	require.NoError(t, err)
	assert.True(t, string(m.Bytes) == string(got))
}

func TestSegmentIsMappedOnceAndOutlivesItsReaders(t *testing.T) {
	for name, finish := range map[string]func(*segment, *end){
		"owner closes":      func(s *segment, b *end) { s.close(); b.settle() },
		"connection closes": func(_ *segment, b *end) { _ = b.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t)
			s := newSegment(t, pattern(5000, 0))
			_, err := transfer(t, a, b, s.memory())
			require.NoError(t, err)
			loan := lend(t, a, s.memory())
			defer loan.Recall()
			borrowed, err := b.Borrow(loan.Ticket(), 5000)
			require.NoError(t, err)

			finish(s, b)
			assert.EqualValues(t, 1, processSegments.Load())
			got := make([]byte, 5000)
			require.NoError(t, borrowed.Read(got, 0))
			assert.Equal(t, pattern(5000, 0), got)
			borrowed.Close()
			assert.Zero(t, processSegments.Load())
			s.close()
			assert.Zero(t, proc.MemfdMappings(t, "test-segment"))
		})
	}
}

func TestCloseStopsWatchingSegments(t *testing.T) {
	a, _ := pair(t)
	s := newSegment(t, nil)
	_, err := a.Share(s, hwio.ReadWrite)
	require.NoError(t, err)
	require.Len(t, s.watchers, 1)
	require.NoError(t, a.Close())
	assert.Empty(t, s.watchers)
}

// alias is one file posing as many segments.
type alias struct {
	*segment
	id uint64
}

func (a alias) ID() uint64 { return a.id }

func TestSegmentLimits(t *testing.T) {
	t.Run("count", func(t *testing.T) {
		a, b := lendingPair(t)
		s := newSegment(t, []byte{1})
		for shared := 0; shared < maxPeerSegments; {
			_, err := a.Share(alias{s, lastSegment.Add(1)}, hwio.ReadOnly)
			if errors.Is(err, errBacklog) {
				b.settle()
				continue
			}
			require.NoError(t, err)
			shared++
		}
		_, err := a.Share(s, hwio.ReadOnly)
		require.ErrorIs(t, err, hwio.ErrTooLarge)
		got, err := transfer(t, a, b, s.memory()) // by address
		require.NoError(t, err)
		require.Equal(t, []byte{1}, got)
		b.settle()
		require.EqualValues(t, maxPeerSegments, processSegments.Load())

		// More withdrawals than the socket holds.
		s.close()
		b.Trim()
		assert.Zero(t, processSegments.Load())
		for len(a.exports.unsent) > 0 {
			b.settle()
			a.Trim()
		}
		b.settle()
		require.NoError(t, b.err)
		assert.Empty(t, b.imports.segments)
	})
	t.Run("bytes", func(t *testing.T) {
		a, b := pair(t)
		fd, err := memoryFile("vast", maxPeerSegmentBytes+4096, sizeSeals)
		require.NoError(t, err)
		defer closeFile(fd)
		_, err = a.Share(&segment{fd: fd}, hwio.ReadOnly)
		require.ErrorIs(t, err, hwio.ErrTooLarge)
		require.NoError(t, a.socket.send(notice{offerReadOnly, 1}.encode(), fd))
		_, err = b.imports.hold(1)
		require.ErrorIs(t, err, hwio.ErrTooLarge)
	})
	t.Run("process", func(t *testing.T) {
		a, b := lendingPair(t)
		processSegments.Add(maxProcessSegments)
		defer processSegments.Add(-maxProcessSegments)
		s := newSegment(t, []byte{1})
		handle, err := a.Share(s, hwio.ReadOnly)
		require.NoError(t, err)
		_, err = b.Map(handle)
		require.ErrorIs(t, err, errProcessSegments)
		_, err = transfer(t, a, b, s.memory())
		require.NoError(t, err)
	})
}

func TestUnsafeSegmentsAreRefused(t *testing.T) {
	for name, file := range map[string]struct{ size, seals int }{"unsealed": {8192, 0}, "headless": {8, sizeSeals}} {
		fd, err := memoryFile("unsafe", file.size, file.seals)
		require.NoError(t, err)
		_, err = mapSegment(fd, hwio.ReadOnly, maxPeerSegmentBytes)
		closeFile(fd)
		assert.ErrorIs(t, err, hwio.ErrProtocol, name)
	}
}

func TestLendingRacesWithClose(t *testing.T) {
	for range 20 {
		a, b := pair(t)
		m := newSegment(t, pattern(100, 0)).memory()
		var users, started sync.WaitGroup
		for range 3 {
			started.Add(1)
			users.Go(func() {
				started.Done()
				for range 200 {
					loan, err := a.Lend(m)
					if err != nil {
						return
					}
					_, err = fetch(b, loan.Ticket(), 100)
					assert.Equal(t, err == nil, loan.Recall())
				}
			})
		}
		started.Wait()
		require.NoError(t, errors.Join(b.Close(), a.Close()))
		users.Wait()
	}
	assert.Zero(t, proc.MemfdMappings(t, "tagwire-shm"))
	assert.Zero(t, processSegments.Load())
}

func FuzzBorrow(f *testing.F) {
	for _, seed := range []ticket{
		{open: 2, size: 10, segment: 1, offset: hwio.SegmentHeader},
		{open: 2, size: 10, segment: 1, offset: 1 << 63},
		{open: 2, size: 1 << 62, segment: 1},
		{open: 2, size: 10, segment: 2, address: 1},
		{open: 2, size: 10, slot: maxLoans},
		{open: 3, size: 10},
	} {
		var encoded [ticketBytes]byte
		seed.encode(&encoded)
		f.Add(encoded[:], int(seed.size), 0)
	}
	f.Fuzz(func(t *testing.T, encoded []byte, size, offset int) {
		a, b := pair(t)
		loan := lend(t, a, newSegment(t, pattern(100, 0)).memory())
		defer loan.Recall()
		borrowed, err := b.Borrow(encoded, size)
		if err != nil {
			require.ErrorIs(t, err, hwio.ErrProtocol)
			return
		}
		defer borrowed.Close()
		if borrowed.Read(make([]byte, 10), offset) == nil {
			require.True(t, offset >= 0 && offset <= size-10)
			require.True(t, borrowed.Commit())
		}
	})
}

func TestAnEmptyLoanNeedsNoRightToRead(t *testing.T) {
	a, b := pair(t)
	b.mine.readRefusal.Store(uint32(hiddenPID))
	require.Error(t, a.CanLend(false))
	loan := lend(t, a, hostMemory(nil))
	borrowed, err := b.Borrow(loan.Ticket(), 0)
	require.NoError(t, err)
	defer borrowed.Close()
	assert.True(t, borrowed.Commit())
	assert.True(t, loan.Recall())
}
