package endpoint

// barrier keeps messages behind the writes to remote memory that were started
// before them. A message notes raised when it starts, and may go to lane 0 once
// the barrier lets that number pass: each of those writes is then either done or
// ahead of it on that lane.
type barrier struct {
	raised uint64 // writes ever started
	passed uint64 // none up to this number can be overtaken; passed <= raised
	fin    uint64 // raised, as of CloseSend
}

func (b *barrier) raise() uint64 {
	b.raised++
	return b.raised
}

// up reports whether a message that started now would have to wait.
func (b *barrier) up() bool { return b.raised != b.passed }

// holds reports whether a message that noted mark must wait.
func (b *barrier) holds(mark uint64) bool { return mark > b.passed }

// markBarrier returns the mark for a message that starts now.
func (e *Endpoint) markBarrier() uint64 {
	if e.barrier.up() {
		e.initiator.schedule() // its writes should not wait to share a frame
	}
	return e.barrier.raised
}

// lowerBarrier lets through the messages with marks up to passed.
func (e *Endpoint) lowerBarrier(passed uint64) {
	if passed == e.barrier.passed {
		return
	}
	e.barrier.passed = passed
	for i := range e.flows {
		e.pump(&e.flows[i])
	}
}
