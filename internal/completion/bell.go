package completion

// Bell brings a quiet source back into its CQ's poll set. Only Ring is safe
// from any goroutine; the rest belong to whoever is using the CQ.
type Bell struct {
	cq     *CQ
	source Source // nil once removed
	cost   uint64

	hot      bool   // in cq.hot
	worked   bool   // since it joined that
	fired    bool   // a watched descriptor had an event
	defers   bool   // see Defer
	lastBusy uint64 // by cq.clock
	queued   bool   // in cq.rung, and guarded by it
}

// Ring makes the CQ poll the source, and wakes it if it is asleep.
func (b *Bell) Ring() {
	rung := &b.cq.rung
	rung.Lock()
	first := !b.queued
	if first {
		b.queued = true
		rung.bells = append(rung.bells, b)
		rung.any.Store(true)
	}
	rung.Unlock()
	if first {
		b.cq.Interrupt()
	}
}

// Heat puts the source in the poll set.
func (b *Bell) Heat() {
	b.lastBusy = b.cq.clock
	if !b.hot && b.source != nil {
		b.hot, b.cq.unpolled = true, true
		b.cq.hot = append(b.cq.hot, b)
	}
}

// Watch rings the bell each time that fd gets new input or is hung up, whether
// or not the source is armed. Where the CQ cannot watch descriptors, which is
// everywhere but Linux, it returns [errors.ErrUnsupported].
func (b *Bell) Watch(fd int) error { return b.cq.poller.watch(b, fd) }

// WatchOnce rings the bell once, when fd is ready for interest or has failed.
// It may ring early. It replaces any earlier request for fd. It is supported where Watch is.
func (b *Bell) WatchOnce(fd int, interest Interest) error {
	return b.cq.poller.watchOnce(b, fd, interest)
}

// Unwatch forgets fd. It must come before fd is closed.
func (b *Bell) Unwatch(fd int) { b.cq.poller.unwatch(fd) }

// Fired reports whether a watched descriptor rang the bell since the last call.
func (b *Bell) Fired() bool {
	fired := b.fired
	b.fired = false
	return fired
}

// Remove takes the source out of the CQ for good.
func (b *Bell) Remove() { b.source = nil }

// Interest is a set of conditions to wait for.
type Interest uint8

// The conditions of an [Interest].
const (
	Readable Interest = 1 << iota
	Writable
)
