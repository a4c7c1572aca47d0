package worker

import (
	"context"
	"net"
	"sync"

	"github.com/tagwire/tagwire/endpoint"
)

// ListenStreams is Listen followed by [Listener.Streams]. It takes the place of
// net.Listen in a server whose clients use [Worker.DialStream].
func (w *Worker) ListenStreams(addr string, opts ...ListenOption) (net.Listener, error) {
	l, err := w.Listen(addr, opts...)
	if err != nil {
		return nil, err
	}
	return l.Streams(), nil
}

// Streams returns a listener for the streams of all of l's peers. Its Accept takes
// the peers too, in place of l's, and returns an [endpoint.Stream].
//
// Closing either listener closes both, and refuses the streams that have not been
// accepted. Those that have go on.
func (l *Listener) Streams() net.Listener { return (*streamListener)(l) }

// streamListener is a Listener as a net.Listener.
type streamListener Listener

// streamPeers is the peers whose streams a Listener takes, a goroutine for each.
type streamPeers struct {
	accepted chan net.Conn
	relays   sync.WaitGroup

	mu     sync.Mutex
	open   map[net.Listener]struct{}
	closed bool
}

func (s *streamListener) Accept() (net.Conn, error) {
	l := (*Listener)(s)
	for {
		if err := l.refusal(context.Background()); err != nil {
			return nil, err
		}
		select {
		case conn := <-l.streams.accepted:
			return conn, nil
		case e := <-l.backlog:
			l.worker.family.Accept(e)
			l.takeStreams(e)
		case <-l.closed:
		}
	}
}

func (s *streamListener) Close() error { return s.close() }

func (s *streamListener) Addr() net.Addr { return s.inner.Addr() }

func (l *Listener) takeStreams(e *endpoint.Endpoint) {
	p, source := &l.streams, e.Streams()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		l.worker.family.BeginClose(e)
		return
	}
	if p.open == nil {
		p.open = make(map[net.Listener]struct{})
	}
	p.open[source] = struct{}{}
	p.relays.Go(func() { l.relay(source) })
}

// relay passes on one peer's streams, one at a time, so that its backlog stays its own.
func (l *Listener) relay(source net.Listener) {
	p := &l.streams
	for conn, err := source.Accept(); err == nil; conn, err = source.Accept() {
		select {
		case p.accepted <- conn:
		case <-l.closed:
			_ = conn.Close() // its first Close cannot fail
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.open, source)
}

func (p *streamPeers) close() {
	p.mu.Lock()
	open := p.open
	p.open, p.closed = nil, true
	p.mu.Unlock()
	for source := range open {
		_ = source.Close() // it cannot fail
	}
	p.relays.Wait()
}
