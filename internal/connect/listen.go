package connect

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime/pprof"
	"sync"
	"time"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/backoff"
)

// ListenOptions are the settings of one listener. Their functions run on
// handshake goroutines, and must not close the listener.
type ListenOptions struct {
	// Admit, if not nil, decides who gets in. The dialler sees the text of its
	// error as a RejectedError. Several calls may run at once, and Close does not
	// wait for them.
	Admit func(hwio.Peer) error
	// Backlog, if not nil, returns false while the accept queue is full. If it
	// returns true, no other session is accepted before the one that asked.
	Backlog func() bool
	// Private makes every session private at this end.
	Private bool
}

// Listener answers dials at one address. Its methods are safe from any goroutine.
type Listener struct {
	c              *Connector
	socket         net.Listener
	opts           ListenOptions
	accept         func(*Session)
	handshakeSlots *handshakeSlots

	// The accepting goroutine owns these.
	spare   spare // given up to tell a dialler that there are no descriptors
	starved bool  // accepting has been failing for a while

	handOver sync.Mutex // held from the call of Backlog to the return of accept
	retired  bool       // guarded by handOver

	stop     context.CancelCauseFunc
	stopping <-chan struct{} // closed by stop
	done     chan struct{}   // closed once every goroutine has ended
	closeErr error           // set before done is closed
}

// Listen starts to answer dials at addr. Accept runs on a handshake goroutine,
// owns the session, and must return promptly: it is called for one session at a
// time, in the order that the dials returned.
func (c *Connector) Listen(addr string, opts ListenOptions, accept func(*Session)) (*Listener, error) {
	a, err := parseAddress(addr)
	if err != nil {
		return nil, err
	}
	socket, err := c.bind(a)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", a, err)
	}
	return c.serve(socket, newHandshakeSlots(maxHandshakes, silentGrace, c.timeout/2), opts, accept)
}

func (c *Connector) bind(a address) (net.Listener, error) {
	if c.tls != nil && !canServeTLS(c.tls) {
		return nil, errors.New("WithTLS: a listener needs Certificates, GetCertificate or GetConfigForClient")
	}
	if a.isUnix() {
		return listenUnix(a.path)
	}
	lc := net.ListenConfig{Control: tuneIfLoopback}
	lc.SetMultipathTCP(false) // lanes do that job, over the paths that the user names
	return lc.Listen(context.Background(), "tcp", a.String())
}

// serve starts a listener, which owns socket.
func (c *Connector) serve(socket net.Listener, g *handshakeSlots, opts ListenOptions, accept func(*Session)) (*Listener, error) {
	ctx, leave, err := c.enter(context.Background())
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	l := &Listener{c: c, socket: socket, opts: opts, accept: accept, handshakeSlots: g, done: make(chan struct{})}
	_ = l.spare.hold(socket) // next tries again
	ctx, l.stop = context.WithCancelCause(ctx)
	l.stopping = ctx.Done()
	go pprof.Do(ctx, pprof.Labels("tagwire", "listener"), func(ctx context.Context) {
		defer leave()
		defer close(l.done)
		l.run(ctx)
	})
	return l, nil
}

// Addr returns the listener's address. Its String can be dialled.
func (l *Listener) Addr() net.Addr { return l.socket.Addr() }

// Retire turns down new sessions, and goes on resuming old ones. Accept is not
// called after it returns.
func (l *Listener) Retire() {
	l.handOver.Lock()
	defer l.handOver.Unlock()
	l.retired = true
}

// Close stops the listener and its handshakes, and waits for them: accept is not
// called after it returns. Sessions that were handed over are left alone.
func (l *Listener) Close() error {
	l.Retire() // first, so that a handshake whose dial has returned is not cut short
	l.stop(hwio.ErrClosed)
	<-l.done
	return l.closeErr
}

// run accepts sockets until ctx ends.
func (l *Listener) run(ctx context.Context) {
	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	defer l.spare.release()
	goroutines.Go(func() {
		<-ctx.Done()
		l.closeErr = l.socket.Close()
	})

	for socket := l.next(ctx); socket != nil; socket = l.next(ctx) {
		handshake, evict := context.WithCancelCause(ctx)
		place := l.handshakeSlots.enter(ctx, evict)
		goroutines.Go(func() {
			defer evict(nil)
			if place == nil {
				_ = socket.Close()
				return
			}
			defer place.leave()
			l.handshake(handshake, socket, place)
		})
	}
}

// next returns the next socket, or nil once ctx has ended. Accept fails for want
// of descriptors or memory, which stalled handshakes may be holding.
func (l *Listener) next(ctx context.Context) net.Conn {
	for failures := 0; ; failures++ {
		spent := l.spendSpare()
		socket, err := l.socket.Accept()
		if err == nil {
			l.starved = spent
			return socket
		}
		if ctx.Err() != nil {
			return nil
		}
		pause := backoff.Pause(failures, backoff.Last)
		if !l.starved && 2*pause >= backoff.Last { // once, if it lasts
			l.starved = true
			l.c.cfg.Logger.Warn("cannot accept connections; retrying", "listener", l.Addr().String(), "error", err)
		}
		l.handshakeSlots.evictOne()
		select {
		case <-l.handshakeSlots.freed:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// spendSpare frees a descriptor for a dialler that would otherwise wait unanswered,
// once no handshake is left to free one. At other times it restores the spare.
func (l *Listener) spendSpare() (spent bool) {
	_ = l.spare.hold(l.socket) // fails while the shortage lasts
	if l.starved && l.handshakeSlots.empty() {
		control(l.socket, func(fd uintptr) { spent = hasCaller(fd) && l.spare.release() })
	}
	return spent
}
