package rma

// Barrier keeps messages behind the writes to remote memory that were started
// before them. A message notes raised when it starts, and may go to lane 0 once
// the barrier lets that number pass: each of those writes is then either done or
// ahead of it on that lane.
type Barrier struct {
	raised uint64 // writes ever started
	passed uint64 // none up to this number can be overtaken; passed <= raised
}

func (b *Barrier) raise() uint64 {
	b.raised++
	return b.raised
}

// Up reports whether a message that started now would have to wait.
func (b *Barrier) Up() bool { return b.raised != b.passed }

// Holds reports whether a message that noted mark must wait.
func (b *Barrier) Holds(mark uint64) bool { return mark > b.passed }

// Mark returns the mark for a message that starts now.
func (e *Engine) Mark() uint64 {
	if e.Barrier.Up() {
		e.initiator.schedule() // its writes should not wait to share a frame
	}
	return e.Barrier.raised
}

// lowerBarrier lets through the messages with marks up to passed.
func (e *Engine) lowerBarrier(passed uint64) {
	if passed != e.Barrier.passed {
		e.Barrier.passed = passed
		e.Host.BarrierLowered()
	}
}
