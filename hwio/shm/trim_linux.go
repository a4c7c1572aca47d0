//go:build !tagwire_portable

package shm

import "time"

// Trim frees this side's half of the file. The peer frees the other.
func (c *conn) Trim() {
	if c.closed.Load() {
		return
	}
	if c.rx.lag() > 0 {
		c.publish()
	}
	c.ringWriterIfOwed()
	c.tx.trim()
	c.loans.trim()
	c.exports.retry()
	c.imports.sweep()
}

// trim frees the pages that hold no unread frame.
func (w *writer) trim() {
	if w.refresh() != nil {
		return // write reports it, once it needs the cursor
	}
	w.endRotation()
	if w.read/pageBytes == w.trimmed/pageBytes || w.position-w.read > ringBytes {
		return
	}
	w.trimmed = w.read
	buffer, unreadFrom, unreadTo := w.ring.ringMemory, w.read%ringBytes, w.position%ringBytes
	if w.readerIsOnThisLap() {
		discard(buffer[:unreadFrom])
		discard(buffer[unreadTo:])
	} else {
		discard(buffer[unreadTo:unreadFrom])
	}
}

func (w *writer) readerIsOnThisLap() bool { return w.read/ringBytes == w.position/ringBytes }

// endRotationIfStale is for a connection that has slowed down, but is not idle.
func (w *writer) endRotationIfStale() {
	if w.rotation.counted && w.rotation.isStale(time.Since(epoch)) && w.refresh() == nil {
		w.endRotation()
	}
}

// endRotation frees the other buffers, unless one may hold an unread frame.
func (w *writer) endRotation() {
	if w.rotation.counted && w.readerIsOnThisLap() {
		for n := 1; n < ringBuffers; n++ {
			discard(w.ring.ahead(n)[:])
		}
		w.rotation.stop()
	}
}
