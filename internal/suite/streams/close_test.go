package streams

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
)

func readAll(t *testing.T, conn net.Conn) string {
	t.Helper()
	got, err := io.ReadAll(conn)
	require.NoError(t, err)
	return string(got)
}

func write(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	require.NoError(t, err)
}

func TestCloseWriteLeavesTheOtherDirection(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		a, b := s.Pair(t)
		near, far := open(t, a, b)
		write(t, near, "question")
		require.NoError(t, errors.Join(near.CloseWrite(), near.CloseWrite()))
		_, err := near.Write([]byte("more"))
		require.ErrorIs(t, err, net.ErrClosed)
		require.Equal(t, "question", readAll(t, far))

		write(t, far, "answer")
		require.NoError(t, far.Close())
		require.Equal(t, "answer", readAll(t, near))
		_, err = far.Read(make([]byte, 1))
		for _, err := range []error{err, far.Close(), far.CloseWrite(), far.SetDeadline(time.Time{})} {
			require.ErrorIs(t, err, net.ErrClosed)
		}
	})
}

func TestCloseFromEitherEndFailsABlockedWrite(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		a, b := s.Pair(t)
		for closer, want := range []error{tagwire.ErrClosed, tagwire.ErrPeerClosed} {
			near, far := open(t, a, b)
			written := writeAndClose(near, make([]byte, 1<<20))
			_, err := far.Read(make([]byte, 1))
			require.NoError(t, err)
			require.NoError(t, []net.Conn{near, far}[closer].Close())
			require.ErrorIs(t, <-written, want)
		}
	})
}

func TestShutdownFinishesAWriteAndThenIsEOF(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		ctx, data := testutil.Context(t), testutil.Pattern(1, 1<<20)
		a, b := s.Pair(t)
		near, far := open(t, a, b)
		results := make(chan error, 2)
		go func() { _, err := near.Write(data); results <- err }()
		_, err := far.Read(make([]byte, 1))
		require.NoError(t, err)
		go func() { results <- a.Shutdown(ctx) }()

		_, err = near.Read(make([]byte, 1))
		require.ErrorIs(t, err, tagwire.ErrClosed)
		testutil.SameBytes(t, data[1:], []byte(readAll(t, far)))
		require.NoError(t, errors.Join(<-results, <-results))
		_, err = far.Write(data)
		require.ErrorIs(t, err, tagwire.ErrPeerClosed)
		for _, ep := range []*tagwire.Endpoint{a, b} {
			_, err = ep.OpenStream(ctx)
			require.ErrorIs(t, err, tagwire.ErrRetry)
			_, err = ep.Streams().Accept()
			require.ErrorIs(t, err, ep.Err())
		}
	})
}

func TestLostPeerIsNotEOF(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		a, b := s.Pair(t)
		near, far := open(t, a, b)
		written := writeAndClose(near, make([]byte, 1<<20))
		_, err := far.Read(make([]byte, 1))
		require.NoError(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		require.Error(t, a.Shutdown(ctx))
		require.ErrorIs(t, <-written, tagwire.ErrClosed)

		_, err = io.ReadAll(far)
		require.ErrorIs(t, err, tagwire.ErrPeerLost)
		require.NotErrorIs(t, err, io.EOF)
	})
}

func TestBacklogIsBoundedAndOutlivesItsOpener(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		ctx := testutil.Context(t)
		a, b := s.Pair(t)
		put := func(i int) {
			conn, err := a.OpenStream(ctx)
			require.NoError(t, err)
			write(t, conn, string(rune(i)))
			require.NoError(t, conn.Close())
		}
		take := func(i int) {
			conn, err := b.Streams().Accept()
			require.NoError(t, err)
			require.Equal(t, string(rune(i)), readAll(t, conn))
		}
		for i := range backlog {
			put(i)
		}
		brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		defer cancel()
		_, err := a.OpenStream(brief)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "open a stream")
		take(0)
		put(backlog)

		require.NoError(t, a.Shutdown(ctx))
		<-b.Done()
		for i := range backlog {
			take(i + 1)
		}
		_, err = b.Streams().Accept()
		require.ErrorIs(t, err, tagwire.ErrPeerClosed)
	})
}

func TestClosingAnEndpointRefusesWhatItHadNotAccepted(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		a, b := s.Pair(t)
		near, _ := open(t, a, b)
		waiting, err := a.OpenStream(testutil.Context(t))
		require.NoError(t, err)
		require.NoError(t, b.Close())

		require.Empty(t, readAll(t, near))
		_, err = waiting.Read(make([]byte, 1))
		require.ErrorIs(t, err, tagwire.ErrRetry)
		_, err = waiting.Write(make([]byte, 1))
		require.ErrorIs(t, err, tagwire.ErrRetry)
	})
}

func TestClosingTheListenerRefusesOnlyWhatWasNotAccepted(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		a, b := s.Pair(t)
		near, far := open(t, a, b)
		waiting, err := a.OpenStream(testutil.Context(t))
		require.NoError(t, err)
		require.NoError(t, b.Streams().Close())

		_, err = waiting.Read(make([]byte, 1))
		require.ErrorIs(t, err, tagwire.ErrRetry)
		_, err = a.OpenStream(testutil.Context(t))
		require.ErrorIs(t, err, tagwire.ErrRetry)
		_, err = b.Streams().Accept()
		require.ErrorIs(t, err, net.ErrClosed)
		passes(t, near, far)
		near, far = open(t, b, a)
		passes(t, near, far)
	})
}

// Each peer's backlog asks for 8 MiB of windows, and the worker has 256.
func TestBacklogsShareOneBoundedPool(t *testing.T) {
	testutil.Long(t, "it needs 33 endpoints")
	s, ctx := testutil.Setup{Transport: testutil.Transports()[0]}, testutil.Context(t)
	client, server := s.Worker(t), s.Worker(t)
	var hoarder *tagwire.Endpoint
	for range 32 {
		a, b := testutil.Connect(t, client, server)
		for range backlog {
			conn, err := a.OpenStream(ctx)
			require.NoError(t, err)
			write(t, conn, "x")
		}
		hoarder = b
	}
	a, b := testutil.Connect(t, client, server)
	conn, err := a.OpenStream(ctx)
	require.NoError(t, err)
	require.NoError(t, conn.SetWriteDeadline(time.Now().Add(20*time.Millisecond)))
	n, _ := conn.Write([]byte("x"))
	require.Zero(t, n)

	require.NoError(t, conn.SetWriteDeadline(time.Time{}))
	accepted, err := b.Streams().Accept()
	require.NoError(t, err)
	passes(t, conn, accepted)

	require.NoError(t, hoarder.Shutdown(ctx))
	conn, err = a.OpenStream(ctx)
	require.NoError(t, err)
	write(t, conn, "the pool has room again")
}

func TestShutdownEndsStreamsWhileItWaitsForOtherWork(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		ctx, data := testutil.Context(t), testutil.Pattern(1, 1<<20)
		a, b := s.Pair(t)
		idle, idleFar := open(t, a, b)
		write(t, idle, "all")
		busy, busyFar := open(t, a, b)
		results := make(chan error, 2)
		go func() { _, err := busy.Write(data); results <- err }()
		_, err := busyFar.Read(make([]byte, 1))
		require.NoError(t, err)
		trailer := a.SendSyncAsync(ctx, 1, nil)
		_, err = b.Probe(ctx, tagwire.Exact(1))
		require.NoError(t, err)
		go func() { results <- a.Shutdown(ctx) }()

		require.Equal(t, "all", readAll(t, idleFar))
		testutil.SameBytes(t, data[1:], []byte(readAll(t, busyFar)))
		_, err = b.Recv(ctx, tagwire.Exact(1), nil)
		require.NoError(t, errors.Join(err, tagwire.WaitAll(trailer), <-results, <-results))
	})
}
