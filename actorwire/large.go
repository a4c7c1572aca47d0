package actorwire

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"

	"github.com/tagwire/tagwire"
)

// largeQueue is a large message for one actor, and those that must follow it.
type largeQueue struct{ entries []*queued }

type queued struct {
	outgoing
	record  record
	written bool
}

// ownPayload lets r outlive its send.
func (r *record) ownPayload() {
	if r.borrowed {
		r.payload, r.borrowed = bytes.Clone(r.payload), false
	}
}

// queue needs mu.
func (l *link) queue(m outgoing, r *record) {
	e := &queued{outgoing: m, record: *r}
	e.record.ownPayload()
	e.record.header = maps.Clone(r.header)
	l.large.charge(e.record.cost())
	q := l.queues[r.target]
	if q == nil {
		q = new(largeQueue)
		l.queues[r.target] = q
		l.callers.Go(func() { l.sendQueue(e.record.target, q) })
	}
	q.entries = append(q.entries, e)
}

// sendQueue sends each large message alone, and passes the others on to a batch. It
// leaves them where they are if the link is ending.
func (l *link) sendQueue(target string, q *largeQueue) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(q.entries) > 0 && l.cause == nil {
		e := q.entries[0]
		cost := e.record.cost()
		switch {
		case l.endpoint == nil:
			l.awaitChange()
			continue
		case cost <= maxBatch:
			l.window.charge(cost)
			l.batches.add(e.outgoing, &e.record, cost)
			l.startWriter()
		default:
			after := l.batches.total()
			l.mu.Unlock()
			settled := l.call(e, after)
			if l.mu.Lock(); !settled {
				return
			}
		}
		q.entries[0], q.entries = nil, q.entries[1:]
		l.large.release(cost)
		l.wakeWaiters()
	}
	if len(q.entries) == 0 {
		delete(l.queues, target)
		l.finishIfDone()
	}
}

// call has the peer deliver e after that many batches. It reports whether e was
// delivered or refused, which is so unless the endpoint is ending.
func (l *link) call(e *queued, after uint64) (settled bool) {
	header, data := binary.AppendUvarint(nil, after), e.record.payload
	if head := e.record.appendHead(nil, new(record)); len(header)+len(head) <= tagwire.MaxHeader {
		header = append(header, head...)
	} else {
		data = e.record.append(nil, new(record))
	}
	_, err := l.endpoint.Call(l.node.ctx, callLarge, header, data)
	refusal, _ := errors.AsType[*tagwire.CallError](err)
	switch {
	case refusal != nil && refusal.Code == codeTooLarge:
		l.node.undelivered(e.outgoing, fmt.Errorf("%w: %w", tagwire.ErrTooLarge, err))
		l.node.failFuture(e.to)
		return true
	case errors.Is(err, tagwire.ErrRetry), refusal != nil && refusal.Code == codeClosing:
		return false // the peer's last report is on its way
	case refusal != nil:
		l.endpoint.Abort(err)
	}
	e.written = true
	return err == nil
}

// receiveLarge is the handler of callLarge.
func (in *inbound) receiveLarge(ctx context.Context, req *tagwire.Request) error {
	s := scanner{rest: req.Header}
	after := s.number()
	data, err := req.Data()
	if errors.Is(err, tagwire.ErrTooLarge) {
		return &tagwire.CallError{Code: codeTooLarge, Message: err.Error()}
	} else if err != nil {
		return err
	}
	var r record
	if s.more() {
		r.scanHead(&s, "")
		r.payload = data
	} else if !s.bad {
		s.rest = data
		_ = r.scan(&s, "") // s keeps the error
	}
	if err := s.err(); err != nil {
		return err
	}
	arrived := (&decoder{codec: &in.node.codec}).open(nil, &r)
	if err := in.awaitBatches(ctx, after); err != nil {
		return err
	}
	in.deliverAll(arrived)
	return nil
}
