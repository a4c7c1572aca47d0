package failover

import (
	"io"
	"math"
	"math/rand/v2"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// relay passes TCP connections on to a target, and breaks them in several ways.
type relay struct {
	listener net.Listener
	running  sync.WaitGroup

	mu      sync.Mutex
	target  string // empty refuses
	budget  func() int
	tape    io.Writer // gets all that crosses
	pipes   map[*pipe]struct{}
	cuts    int
	stopped bool
}

// pipe is one relayed connection. The relay's lock guards it.
type pipe struct {
	ends   [2]net.Conn
	budget int  // bytes, in both directions together, before it is cut
	mute   bool // it drops everything, and stays open
}

func newRelay(t testing.TB, addr, target string) *relay {
	t.Helper()
	listener, err := net.Listen("tcp", addr)
	require.NoError(t, err)
	r := &relay{listener: listener, target: target, budget: unlimited, tape: io.Discard, pipes: make(map[*pipe]struct{})}
	r.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.serve(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		r.each(func(p *pipe) { r.cut(p) }, func() { r.stopped = true })
		r.running.Wait()
	})
	return r
}

func unlimited() int { return math.MaxInt }

// anywhere is as likely to cut a handshake or a token as a large frame.
func anywhere() int { return rand.IntN(1 << (8 + rand.IntN(13))) }

func (r *relay) addr() string { return r.listener.Addr().String() }

// each runs first, and then f for each pipe, under the lock.
func (r *relay) each(f func(*pipe), first func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	first()
	for p := range r.pipes {
		f(p)
	}
}

// cutAfter gives every connection, open or to come, a budget of bytes.
func (r *relay) cutAfter(budget func() int) {
	r.each(func(p *pipe) { p.budget = budget() }, func() { r.budget = budget })
}

// cutOnceAfter gives only the open connections a budget.
func (r *relay) cutOnceAfter(bytes int) { r.each(func(p *pipe) { p.budget = bytes }, func() {}) }

func (r *relay) record(tape io.Writer) { r.each(func(*pipe) {}, func() { r.tape = tape }) }

// reset cuts the open connections.
func (r *relay) reset() { r.each(r.cut, func() {}) }

// redirect cuts the open connections, and leads new ones to target.
func (r *relay) redirect(target string) (old string) {
	r.each(r.cut, func() { old, r.target = r.target, target })
	return old
}

// silence makes the open connections drop everything, and refuses new ones.
func (r *relay) silence() (target string) {
	r.each(func(p *pipe) { p.mute = true }, func() { target, r.target = r.target, "" })
	return target
}

func (r *relay) cutCount() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cuts
}

// cut resets both ends, so that the kernel too drops what it holds.
func (r *relay) cut(p *pipe) {
	if _, open := r.pipes[p]; open {
		delete(r.pipes, p)
		r.cuts++
		for _, c := range p.ends {
			_ = c.(*net.TCPConn).SetLinger(0)
			_ = c.Close()
		}
	}
}

func (r *relay) serve(client net.Conn) {
	defer client.Close()
	p := r.open(client)
	if p == nil {
		return
	}
	defer p.ends[1].Close()
	var directions sync.WaitGroup
	directions.Go(func() { r.copy(p, p.ends[0], p.ends[1]) })
	r.copy(p, p.ends[1], p.ends[0])
	directions.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.pipes, p)
}

func (r *relay) open(client net.Conn) *pipe {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.target == "" || r.stopped {
		return nil
	}
	server, err := net.Dial("tcp", r.target)
	if err != nil {
		return nil
	}
	p := &pipe{ends: [2]net.Conn{client, server}, budget: r.budget()}
	r.pipes[p] = struct{}{}
	return p
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

func (r *relay) copy(p *pipe, from, to net.Conn) {
	buf := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buf)
	for {
		n, err := from.Read(buf[:])
		r.mu.Lock()
		allowed, mute := min(n, p.budget), p.mute
		p.budget -= allowed
		_, _ = r.tape.Write(buf[:allowed]) // neither kind fails
		r.mu.Unlock()
		if !mute {
			_, _ = to.Write(buf[:allowed]) // a failure shows in the other direction
		}
		switch {
		case allowed < n:
			r.each(func(*pipe) {}, func() { r.cut(p) })
			return
		case err != nil && !mute:
			_ = to.(*net.TCPConn).CloseWrite()
			return
		case err != nil:
			return
		}
	}
}
