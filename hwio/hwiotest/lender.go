package hwiotest

import (
	"bytes"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

// loanBytes is no multiple of a page.
const loanBytes = 1<<20 + 4321

func hostMemory(b []byte) hwio.Memory {
	return hwio.Memory{Bytes: b, Kind: hwio.Host, Flags: hwio.Registrable}
}

// lending is a connection whose end a lends memory to b.
type lending struct {
	t                *testing.T
	a, b             *end
	lender, borrower hwio.Lender
	memory           hwio.Memory
}

func (s *suite) lender(t *testing.T) {
	for _, source := range []string{"Heap", "Segment"} {
		run := func(name string, check func(*lending)) {
			t.Run(source+"/"+name, func(t *testing.T) { check(s.newLending(t, source == "Segment")) })
		}
		run("Commit", (*lending).commit)
		run("RecallFirst", (*lending).recallFirst)
		run("OneWinner", func(l *lending) { l.oneWinner(s.count(200)) })
		run("BadRequests", (*lending).badRequests)
		run("AfterClose", (*lending).afterClose)
	}
}

func (s *suite) newLending(t *testing.T, mapped bool) *lending {
	a, b := s.connect(t)
	l := &lending{t: t, a: a, b: b, lender: capability[hwio.Lender](t, a.conn), borrower: capability[hwio.Lender](t, b.conn)}
	if err := l.lender.CanLend(mapped); err != nil {
		t.Skipf("cannot lend: %v", err)
	}
	l.memory = hostMemory(pattern(1, loanBytes))
	if mapped {
		const skip = 777
		l.memory = NewSegment(t, skip+loanBytes).Memory(skip, loanBytes)
		copy(l.memory.Bytes, pattern(1, loanBytes))
	}
	return l
}

func (l *lending) lend() (hwio.Loan, []byte) {
	l.t.Helper()
	loan, err := l.lender.Lend(l.memory)
	require.NoError(l.t, err)
	return loan, l.a.carry(l.b, loan.Ticket())
}

func (l *lending) borrow() (hwio.Loan, hwio.Borrowed) {
	l.t.Helper()
	loan, ticket := l.lend()
	borrowed, err := l.borrower.Borrow(ticket, loanBytes)
	require.NoError(l.t, err)
	return loan, borrowed
}

func (l *lending) commit() {
	loan, borrowed := l.borrow()
	got := make([]byte, loanBytes)
	var readers sync.WaitGroup
	const share = loanBytes/3 + 1
	for offset := 0; offset < loanBytes; offset += share {
		readers.Go(func() { assert.NoError(l.t, borrowed.Read(got[offset:min(offset+share, loanBytes)], offset)) })
	}
	readers.Wait()
	assert.True(l.t, borrowed.Commit())
	borrowed.Close()
	assert.True(l.t, loan.Recall(), "Recall after Commit")
	requireBytes(l.t, l.memory.Bytes, got, "what was read")
}

// recallFirst also checks that a later loan does not revive a recalled one.
func (l *lending) recallFirst() {
	loan, borrowed := l.borrow()
	defer borrowed.Close()
	ticket := bytes.Clone(loan.Ticket())
	assert.False(l.t, loan.Recall(), "Recall before Commit")
	later, _ := l.lend()
	assert.False(l.t, borrowed.Commit(), "Commit after Recall")
	if stale, err := l.borrower.Borrow(ticket, loanBytes); err == nil {
		assert.False(l.t, stale.Commit(), "Commit with a recalled ticket")
		stale.Close()
	}
	assert.False(l.t, later.Recall(), "Recall of a loan that was never borrowed")
}

func (l *lending) oneWinner(rounds int) {
	for round := range rounds {
		loan, borrowed := l.borrow()
		var committed, reported bool
		racers := []func(){func() { committed = borrowed.Commit() }, func() { reported = loan.Recall() }}
		var race sync.WaitGroup
		race.Go(racers[round%2])
		race.Go(racers[1-round%2])
		race.Wait()
		borrowed.Close()
		require.Equal(l.t, committed, reported, "Commit and Recall disagree")
	}
}

func (l *lending) badRequests() {
	loan, borrowed := l.borrow()
	assert.Error(l.t, borrowed.Read(make([]byte, 2), loanBytes-1), "Read past the end")
	assert.Error(l.t, borrowed.Read(make([]byte, 2), -1), "Read before the start")
	borrowed.Close()
	loan.Recall()
	for _, ticket := range forgeries() {
		if forged, err := l.borrower.Borrow(ticket, loanBytes); err == nil {
			assert.False(l.t, forged.Read(make([]byte, 8), 0) == nil && forged.Commit(), "a forged ticket of %d bytes worked", len(ticket))
			forged.Close()
		}
	}
}

// afterClose checks that a loan outlives its connection, safely.
func (l *lending) afterClose() {
	loan, borrowed := l.borrow()
	l.a.close()
	l.b.close()
	got := make([]byte, loanBytes)
	committed := borrowed.Read(got, 0) == nil && borrowed.Commit()
	borrowed.Close()
	assert.Equal(l.t, committed, loan.Recall(), "Commit and Recall disagree")
	if committed {
		requireBytes(l.t, l.memory.Bytes, got, "what was read")
	}
	if late, err := l.lender.Lend(l.memory); err == nil {
		assert.False(l.t, late.Recall())
	}
}

// forgeries are tickets, keys and handles that no peer gave out.
func forgeries() (forged [][]byte) {
	for _, size := range []int{0, 1, 8, 12, 16, 24, 32, hwio.MaxTicket, hwio.MaxTicket + 1} {
		forged = append(forged, bytes.Repeat([]byte{0xff}, size))
	}
	return forged
}
