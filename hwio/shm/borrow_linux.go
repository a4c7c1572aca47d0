//go:build !tagwire_portable

package shm

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/pastcache"
	"github.com/tagwire/tagwire/internal/race"
)

// borrowing is the peer's loan, opened here. It holds the memory file, and the
// segment if it has one.
type borrowing struct {
	lender *lender
	slot   *atomic.Uint64
	open   uint64
	size   int

	segment *mapping // nil to read by address
	source  []byte   // in segment
	total   int      // the size of the whole message
	address uint64

	committed atomic.Bool
}

var borrowings = sync.Pool{New: func() any { return new(borrowing) }}

func (l *lender) Borrow(encoded []byte, size int) (hwio.Borrowed, error) {
	t, err := decodeTicket(encoded, size)
	if err != nil {
		return nil, err
	}
	if err := l.enter(); err != nil {
		return nil, err
	}
	b := borrowings.Get().(*borrowing)
	b.lender, b.slot, b.open, b.size, b.address = l, &l.borrowed[t.slot], t.open, size, t.address
	if t.segment == 0 {
		return b, nil
	}
	// Without a mapping, which may be over a limit, the address still serves.
	if b.segment, err = l.imports.hold(t.segment); err != nil {
		return b, nil
	}
	file := b.segment.bytes
	if t.offset > uint64(len(file)) || size > len(file)-int(t.offset) {
		b.Close()
		return nil, fmt.Errorf("%w: a loan of %d bytes at %d, in a segment of %d",
			hwio.ErrProtocol, size, t.offset, len(file))
	}
	b.source, b.total = file[t.offset:][:size], int(t.size)
	return b, nil
}

func (b *borrowing) Read(dst []byte, offset int) error {
	if offset < 0 || offset > b.size || len(dst) > b.size-offset {
		return fmt.Errorf("%w: %d bytes at %d, from a loan of %d", hwio.ErrAccess, len(dst), offset, b.size)
	}
	// Commit decides. This only saves copying what is no longer on offer.
	if b.slot.Load()&^committed != b.open {
		return hwio.ErrWithdrawn
	}
	if b.segment == nil {
		return b.lender.readPeer(dst, b.address+uint64(offset))
	}
	pastcache.CopyPiece(dst, b.source[offset:][:len(dst)], b.total)
	return nil
}

func (b *borrowing) Commit() bool {
	race.Sync()
	if b.slot.CompareAndSwap(b.open, b.open|committed) {
		b.committed.Store(true)
	}
	return b.committed.Load()
}

func (b *borrowing) Close() {
	if b.segment != nil {
		b.segment.release()
	}
	b.lender.file.release()
	*b = borrowing{}
	borrowings.Put(b)
}

// readPeer reads by address, and tells the peer if that will not work again.
func (l *lender) readPeer(dst []byte, address uint64) error {
	if l.process.PID == 0 {
		return errHiddenPID
	}
	err := l.process.read(dst, address)
	if err == nil {
		return nil
	}
	if r := refusalOf(err); r != 0 {
		l.mine.readRefusal.Store(uint32(r))
		return r.err()
	}
	return err
}
