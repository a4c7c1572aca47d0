package tagwire_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/child"
	"github.com/tagwire/tagwire/internal/testutil/logbuf"
)

type echoServerArgs struct {
	Setup testutil.Setup
	Addr  string
}

var echoServer = child.Define("echo server", func(self *child.Self, args echoServerArgs) {
	ln, err := args.Setup.Worker(self).Listen(args.Addr)
	require.NoError(self, err)
	self.Say(ln.Addr().String())
	require.NoError(self, ln.Serve(self.Context(), func(ctx context.Context, ep *tagwire.Endpoint) error {
		for m, err := range ep.Messages(ctx, tagwire.Any()) {
			if err = errors.Join(err, ep.Send(ctx, m.Tag, m.Data)); err != nil {
				return err
			}
		}
		return nil
	}))
})

var overTCP = testutil.Setup{Transport: "tcp"}

func listenOnLoopback(t *testing.T, opts ...tagwire.ListenOption) string {
	ln, err := overTCP.Worker(t).Listen("127.0.0.1:0", opts...)
	require.NoError(t, err)
	return ln.Addr().String()
}

// notAWorker gives its connections to accepted, and returns its address.
func notAWorker(t *testing.T, accepted func(net.Conn)) string {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { ln.Close() })
	go func() {
		for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
			accepted(conn)
		}
	}()
	return ln.Addr().String()
}

func TestClientOutlivesItsServer(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		ctx := testutil.Context(t)
		server := echoServer.Start(t, echoServerArgs{s, "127.0.0.1:0"})
		addr := server.Hear()
		c := s.Worker(t).Client(addr, tagwire.WaitForListener())
		echo := func() *tagwire.Endpoint {
			ep, err := c.Endpoint(ctx)
			require.NoError(t, err)
			require.NoError(t, ep.Send(ctx, 1, []byte("hello")))
			m, err := ep.RecvMessage(ctx, tagwire.Exact(1))
			require.NoError(t, err)
			require.Equal(t, "hello", string(m.Data))
			return ep
		}
		first := echo()
		require.Same(t, first, echo())

		server.Kill()
		<-first.Done()
		_, down := c.TryEndpoint(ctx)
		require.ErrorContains(t, down, addr)
		require.NoError(t, ctx.Err())

		echoServer.Start(t, echoServerArgs{s, addr})
		second := echo()
		require.NotEqual(t, first.Peer().ID, second.Peer().ID)
		require.NoError(t, c.Close())
		require.ErrorIs(t, second.Err(), tagwire.ErrClosed)
		_, err := c.Endpoint(ctx)
		require.ErrorIs(t, err, tagwire.ErrClosed)
	})
}

func TestClientReplacesAnEndpointAsSoonAsThatFailsOperations(t *testing.T) {
	for name, end := range map[string]func(*tagwire.Endpoint){
		"aborted": func(ep *tagwire.Endpoint) { ep.Abort(nil) },
		"closing": func(ep *tagwire.Endpoint) { assert.NoError(t, ep.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			ctx := testutil.Context(t)
			ln, err := overTCP.Worker(t).Listen("127.0.0.1:0")
			require.NoError(t, err)
			c := overTCP.Worker(t, tagwire.WithLogger(logbuf.Slow("disconnected"))).Client(ln.Addr().String())
			old, err := c.Endpoint(ctx)
			require.NoError(t, err)
			peer, err := ln.Accept(ctx)
			require.NoError(t, err)
			unmatched := old.SendSyncAsync(ctx, 1, nil)
			_, err = peer.Probe(ctx, tagwire.Any())
			require.NoError(t, err)

			var ending sync.WaitGroup
			defer ending.Wait()
			ending.Go(func() { end(peer) })
			<-unmatched.Done()
			_, err = unmatched.Wait()
			require.Error(t, err)
			fresh, err := c.Endpoint(ctx)
			require.NoError(t, err)
			require.NotSame(t, old, fresh)
		})
	}
}

func TestClientsCallersShareADialThatOutlivesTheFirst(t *testing.T) {
	var dials atomic.Int32
	first, cancel := context.WithCancel(t.Context())
	defer cancel()
	gaveUp := make(chan struct{})
	c := overTCP.Worker(t).Client(listenOnLoopback(t, tagwire.Admit(func(tagwire.Peer) error {
		dials.Add(1)
		cancel()
		<-gaveUp
		return nil
	})))
	_, err := c.Endpoint(first)
	assert.ErrorIs(t, err, context.Canceled)

	var callers sync.WaitGroup
	got := make([]*tagwire.Endpoint, 16)
	for i := range got {
		callers.Go(func() { got[i], _ = c.TryEndpoint(t.Context()) })
	}
	close(gaveUp)
	callers.Wait()
	require.NotNil(t, got[0])
	for _, ep := range got {
		require.Same(t, got[0], ep)
	}
	require.EqualValues(t, 1, dials.Load())
}

func TestClientBacksOffAndNamesTheLastCause(t *testing.T) {
	const dials = 6
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	seen, held := 0, make(chan net.Conn, 1)
	c := overTCP.Worker(t).Client(notAWorker(t, func(conn net.Conn) {
		if seen++; seen == dials {
			held <- conn
			cancel()
		} else {
			conn.Close()
		}
	}))
	start := time.Now()
	_, err := c.Endpoint(ctx)
	require.GreaterOrEqual(t, time.Since(start), (1+2+4+8+16)*time.Millisecond)
	require.ErrorIs(t, err, context.Canceled)
	defer (<-held).Close()

	// The last dial hangs, and TryEndpoint does not wait for it.
	_, cause := c.TryEndpoint(t.Context())
	require.ErrorIs(t, err, cause)
}

func TestClientDoesNotWaitOutAMistake(t *testing.T) {
	ctx, w := testutil.Context(t), overTCP.Worker(t)
	_, err := w.Client("127.0.0.1:port:").Endpoint(ctx)
	require.ErrorContains(t, err, "127.0.0.1:port:")

	addr := listenOnLoopback(t, tagwire.Admit(func(tagwire.Peer) error { return errors.New("go away") }))
	_, err = w.Client(addr).Endpoint(ctx)
	require.ErrorAs(t, err, new(*tagwire.RejectedError))
	require.NoError(t, ctx.Err())
}

func TestClientsWaitersEndWithItOrItsWorker(t *testing.T) {
	for _, closing := range []string{"client", "worker"} {
		t.Run(closing, func(t *testing.T) {
			held := make(chan net.Conn, 1)
			w := overTCP.Worker(t)
			c := w.Client(notAWorker(t, func(conn net.Conn) { held <- conn }))
			result := make(chan error)
			go func() {
				_, err := c.Endpoint(testutil.Context(t))
				result <- err
			}()
			defer (<-held).Close()
			require.NoError(t, map[string]func() error{"client": c.Close, "worker": w.Close}[closing]())
			require.ErrorIs(t, <-result, tagwire.ErrClosed)
			_, err := c.TryEndpoint(t.Context())
			require.ErrorIs(t, err, tagwire.ErrClosed)
		})
	}
}

func TestClientKeepsARetiredEndpointOpen(t *testing.T) {
	ctx := testutil.Context(t)
	c := overTCP.Worker(t).Client(listenOnLoopback(t))
	old, err := c.Endpoint(ctx)
	require.NoError(t, err)
	c.Retire(old)
	fresh, err := c.Endpoint(ctx)
	require.NoError(t, err)
	require.NotSame(t, old, fresh)
	require.NoError(t, old.Err())

	c.Retire(old)
	again, err := c.Endpoint(ctx)
	require.NoError(t, err)
	require.Same(t, fresh, again)
	require.NoError(t, c.Close())
	require.ErrorIs(t, old.Err(), tagwire.ErrClosed)
}
