package lane

import (
	"sync/atomic"

	"github.com/tagwire/tagwire/hwio"
)

// Get is the stage message that has a lane read from the sender's memory. The
// endpoint follows it with an ATS.
type Get struct{ stripe *stripe }

// loanChunk is how much of a loan a lane copies between two polls.
const loanChunk = 256 << 10

// StartGet starts to read each share of a transfer by RDMA, under the host's turn.
func StartGet(spec Transfer) TransferHandle {
	t := newTransfer(&spec)
	t.makeStripes(1)
	for i := range t.stripes {
		g := &t.stripes[i]
		g.takeUp(g.end - g.next)
		g.lane.ref.Tell(Get{g})
	}
	return t
}

// StartBorrow starts to copy size bytes of a loan into spec.Source, under the host's
// turn. It takes over loan.
func StartBorrow(spec Transfer, loan hwio.Borrowed, size int) TransferHandle {
	t := newTransfer(&spec)
	chunks := max(1, (size+loanChunk-1)/loanChunk)
	t.fetch = &fetch{transfer: t, loan: loan, size: size}
	t.fetch.unclaimed.Store(uint64(chunks))
	t.fetch.unfinished.Store(int64(chunks))
	t.stripes = t.one[:0]
	for i := range t.Lanes {
		t.stripes = append(t.stripes, stripe{transfer: t, lane: t.Lanes[i], left: size})
	}
	// The readers come first, since they have a thread to wake.
	for i := len(t.stripes) - 1; i >= 0; i-- {
		t.stripes[i].lane.ref.Tell(Get{&t.stripes[i]})
	}
	return t
}

// Undelivered ends a get whose lane has stopped.
func (m Get) Undelivered() { m.stripe.lane.get(m.stripe) }

func (l *Lane) get(g *stripe) {
	switch {
	case g.fetch == nil:
		if l.enterStage(g, "Get") {
			l.startOp(g, hwio.Op{
				Kind: hwio.OpRead, Key: g.Keys.For(l.index), Offset: g.Window + g.at,
				Local: g.Source.Contiguous(g.at, g.left), Registration: g.Registrations[l.index],
			})
		}
	case l.closed:
		g.stop(ErrLaneClosed)
	default:
		l.trace("Get", g)
		g.queue.Item = g
		l.loans.Push(&g.queue)
		if l.loans.Len() == 1 {
			l.readLoan()
		}
		if l.loans.Len() > 0 {
			l.bell.Heat()
		}
	}
}

// readLoan copies one chunk of the oldest loan. A long loan goes to the back
// now and then, so that it does not hold up short ones.
func (l *Lane) readLoan() {
	g := l.loans.Front().Item
	n, more := g.fetch.readChunk(l.index == 0)
	l.counters.BytesReceived += uint64(n)
	l.ref.Copied(n)
	if g.carried += n; more && g.carried < loanTurnBytes {
		return
	}
	g.carried = 0
	l.loans.Remove(&g.queue)
	if more {
		l.loans.Push(&g.queue)
	}
}

// loanTurnBytes is how much of a loan a lane copies before the next has a turn.
const loanTurnBytes = 4 << 20

// fetch is a loan being copied. Lanes claim its chunks one at a time, so a
// reader that is slow to wake delays nothing. Lane 0 works from the front and
// the others from the back, which keeps a reused buffer in the same caches.
type fetch struct {
	transfer *transfer
	loan     hwio.Borrowed
	size     int

	unclaimed  atomic.Uint64 // chunks from the high half, up to the low half
	unfinished atomic.Int64  // chunks not yet copied or given up
}

func (f *fetch) readChunk(fromFront bool) (n int, more bool) {
	chunk, more, ok := f.claim(fromFront)
	if !ok {
		return 0, false
	}
	from, end := chunk*loanChunk, min((chunk+1)*loanChunk, f.size)
	err := ErrLaneClosed // stands if Read panics
	defer func() {
		if err != nil {
			f.transfer.stop(err)
		}
		f.settle(1)
	}()
	if err = f.read(from, end); err != nil {
		return 0, more
	}
	return end - from, more
}

func (f *fetch) read(from, end int) error {
	for from < end {
		dst := f.transfer.Source.Contiguous(from, end-from)
		if err := f.loan.Read(dst, from); err != nil {
			return err
		}
		from += len(dst)
	}
	return nil
}

func (f *fetch) claim(fromFront bool) (chunk int, more, ok bool) {
	for {
		old := f.unclaimed.Load()
		first, end := old>>32, old&(1<<32-1)
		if first == end {
			return 0, false, false
		}
		chunk, rest := end-1, old-1
		if fromFront {
			chunk, rest = first, old+1<<32
		}
		if f.unclaimed.CompareAndSwap(old, rest) {
			return int(chunk), end-first > 1, true
		}
	}
}

// giveUp settles the chunks that no lane has claimed.
func (f *fetch) giveUp() {
	old := f.unclaimed.Swap(0)
	if n := old&(1<<32-1) - old>>32; n > 0 {
		f.settle(int64(n))
	}
}

// settle counts finished chunks. Whoever counts the last one ends the transfer.
func (f *fetch) settle(chunks int64) {
	if f.unfinished.Add(-chunks) > 0 {
		return
	}
	err := f.transfer.err()
	if err == nil && !f.loan.Commit() {
		err = hwio.ErrWithdrawn
	}
	f.loan.Close()
	f.transfer.done(err)
}
