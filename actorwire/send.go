package actorwire

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tagwire/tagwire"
)

// send takes a message, unless it returns an error. An urgent one is Proto.Actor's own,
// which must not wait behind the program's.
func (l *link) send(m outgoing, r *record, urgent bool) error {
	cost := r.cost()
	large := cost > maxBatch
	if large {
		r.ownPayload()
	}
	l.mu.Lock()
	if err := l.awaitRoom(r.target, large, cost, urgent); err != nil {
		l.mu.Unlock()
		return err
	}
	if w, ok := m.message.(*actor.Watch); ok && r.request != unrecorded {
		l.node.watches.addOutgoing(outgoingWatch{w.Watcher, m.to, l, r.request})
	}
	if large || len(l.queues) > 0 && l.queues[r.target] != nil {
		l.queue(m, r)
		l.mu.Unlock()
		return nil
	}
	l.window.charge(cost)
	b := &l.batches
	b.add(m, r, cost)
	if b.writing || l.endpoint == nil {
		l.mu.Unlock()
		return nil
	}

	b.writing = true
	if !urgent && l.node.gathering.join(l) {
		l.mu.Unlock()
		return nil
	}
	// A message that follows a pause or an arrival may be awaited, and so leaves at once.
	// The rest of a stream gathers while a goroutine starts.
	if l.node.arrivals.Load() == b.arrivals && time.Since(b.lastWrite) < quietAfter {
		l.mu.Unlock()
		go l.write()
		return nil
	}
	buf := l.takeBatch()
	l.mu.Unlock()
	l.writeNow(buf)
	return nil
}

// startWriter needs mu.
func (l *link) startWriter() {
	if !l.batches.writing && l.endpoint != nil {
		l.batches.writing = true
		go l.write()
	}
}

// takeBatch returns the next batch's bytes, or else nil, and the caller is no longer the
// writer. It needs mu.
func (l *link) takeBatch() *[]byte {
	b := &l.batches
	if l.cause != nil {
		return nil
	}
	if !b.unwritten() {
		b.writing, b.lastWrite = false, time.Now()
		return nil
	}
	b.arrivals = l.node.arrivals.Load()
	return b.take()
}

// writeNow writes one batch, and leaves any waiting to a goroutine.
func (l *link) writeNow(buf *[]byte) {
	sent := l.endpoint.SendAsync(l.node.ctx, tagBatch, *buf)
	select {
	case <-sent.Done():
	default:
		go func() {
			if l.finishWrite(sent, buf) {
				l.write()
			}
		}()
		return
	}
	if !l.finishWrite(sent, buf) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.batches.unwritten() {
		go l.write()
	} else {
		l.batches.writing, l.batches.lastWrite = false, time.Now()
	}
}

// write writes batches until there are none.
func (l *link) write() {
	for {
		l.mu.Lock()
		buf := l.takeBatch()
		l.mu.Unlock()
		if buf == nil || !l.finishWrite(l.endpoint.SendAsync(l.node.ctx, tagBatch, *buf), buf) {
			return
		}
	}
}

// finishWrite reports whether the writer can go on. A send fails only if the endpoint is
// ending. Nothing is written after that, and the last report says what arrived.
func (l *link) finishWrite(sent tagwire.Future[tagwire.Info], buf *[]byte) bool {
	_, err := sent.Wait()
	batchBuffers.Put(buf)
	return err == nil
}
