package worker

import (
	"context"
	"fmt"
	"maps"
	"net"
	"sync"

	"github.com/tagwire/tagwire/endpoint"
	"github.com/tagwire/tagwire/internal/connect"
)

// DialStream opens a stream to the worker that listens at addr, and returns an
// [endpoint.Stream]. It has the type that grpc.WithContextDialer wants.
//
// The streams to one address share an endpoint, which the worker keeps. Once that
// has ended, or its peer takes no more streams, the next call dials again. If
// nothing at addr takes streams, they fail and say so: a second after the listener's
// Accept, or else after the peer time-out.
func (w *Worker) DialStream(ctx context.Context, addr string) (net.Conn, error) {
	for {
		d, mine := w.dialled.join(addr)
		if mine {
			d.endpoint, d.err = w.Dial(ctx, addr)
			if d.abandoned = connect.ContextError(ctx) != nil; d.err != nil {
				w.dialled.drop(addr, d)
			} else {
				w.shared.DeclareStreamsOnly(d.endpoint)
			}
			close(d.done)
		}
		if !d.await(ctx) {
			return nil, fmt.Errorf("tagwire: dial %s: %w", addr, ctx.Err())
		}
		if d.err != nil && (mine || !d.abandoned) {
			return nil, d.err
		}
		if d.err != nil {
			continue
		}
		conn, err := d.endpoint.OpenStream(ctx)
		if err == nil || ctx.Err() != nil {
			return conn, err
		}
		w.dialled.drop(addr, d)
		w.shared.CloseWhenDrained(d.endpoint)
		if mine {
			return nil, err
		}
	}
}

// streamDials is the endpoints of DialStream, by address.
type streamDials struct {
	mu     sync.Mutex
	byAddr map[string]*streamDial
}

// streamDial is one dial. Its fields are final once done is closed.
type streamDial struct {
	done      chan struct{}
	endpoint  *endpoint.Endpoint
	err       error
	abandoned bool // its context ended, which says nothing about the others'
}

// join returns the dial of addr, and reports whether it is the caller's to make.
func (all *streamDials) join(addr string) (d *streamDial, mine bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if d = all.byAddr[addr]; d != nil {
		return d, false
	}
	if all.byAddr == nil {
		all.byAddr = make(map[string]*streamDial)
	}
	maps.DeleteFunc(all.byAddr, func(_ string, d *streamDial) bool { return d.finished() && d.endpoint.Err() != nil })
	d = &streamDial{done: make(chan struct{})}
	all.byAddr[addr] = d
	return d, true
}

func (all *streamDials) drop(addr string, d *streamDial) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byAddr[addr] == d {
		delete(all.byAddr, addr)
	}
}

func (d *streamDial) finished() bool {
	select {
	case <-d.done:
		return true
	default:
		return false
	}
}

// await reports whether the dial finished before ctx ended.
func (d *streamDial) await(ctx context.Context) bool {
	select {
	case <-d.done:
	case <-ctx.Done():
	}
	return d.finished()
}
