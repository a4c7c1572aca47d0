package calls

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// got is what a handler saw.
type got struct {
	header, data []byte
	from         *tagwire.Endpoint
	err          error
}

// recorder receives each payload into a buffer of its own.
func recorder(seen chan<- got) tagwire.Handler {
	return func(_ context.Context, r *tagwire.Request) error {
		g := got{header: append([]byte{}, r.Header...), data: make([]byte, r.Len), from: r.From}
		g.err = r.Recv(g.data)
		seen <- g
		return nil
	}
}

func TestHandlerGetsHeaderAndPayload(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		seen := make(chan got, 2)
		f := newFixture(t, s, recorder(seen))
		for _, headerSize := range []int{0, 20, 21, tagwire.MaxHeader} {
			for _, size := range sizes {
				header, data := testutil.Pattern(1, headerSize), testutil.Pattern(2, size)
				require.NoError(t, f.ep.SendActive(f.ctx, testID, header, data))
				info, err := f.ep.SendActiveAsync(f.ctx, testID, header, data).Wait()
				require.NoError(t, err)
				require.Equal(t, size, info.Len)
				for range 2 {
					g := wait.Receive(t, testutil.Patience, seen)
					require.NoError(t, g.err)
					require.Same(t, f.back, g.from)
					testutil.SameBytes(t, header, g.header)
					testutil.SameBytes(t, data, g.data)
				}
			}
		}
	})
}

func TestHandlerDecidesWhereALargePayloadGoes(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		f, results := newFixture(t, s, nil), make(chan error, 2)
		region, err := f.server.Alloc(2*large, tagwire.Local)
		require.NoError(t, err)
		require.NoError(t, f.server.Handle(testID, func(_ context.Context, r *tagwire.Request) error {
			switch string(r.Header) {
			case "place":
				results <- r.RecvRegion(region, large)
				results <- r.Recv(make([]byte, large))
			case "short":
				results <- r.Recv(make([]byte, 1))
			case "decline":
				return errors.New("no room")
			case "panic":
				panic("oops")
			}
			return nil
		}))
		data := testutil.Pattern(1, large)
		send := func(header string) error { return f.ep.SendActive(f.ctx, testID, []byte(header), data) }

		require.NoError(t, send("place"))
		require.NoError(t, wait.Receive(t, testutil.Patience, results))
		require.ErrorContains(t, wait.Receive(t, testutil.Patience, results), "already been received")
		testutil.SameBytes(t, data, region.Bytes()[large:])
		require.NoError(t, send("ignore"))
		require.NoError(t, send("short"))
		require.ErrorIs(t, wait.Receive(t, testutil.Patience, results), tagwire.ErrTruncated)

		var declined *tagwire.DeclinedError
		require.ErrorAs(t, send("decline"), &declined)
		require.Equal(t, "no room", declined.Reason)
		require.ErrorAs(t, send("panic"), &declined)
		require.Equal(t, "the handler panicked", declined.Reason)
		f.stillWorks(t)
	})
}

func TestUnknownIDIsAnErrorUntilItHasAHandler(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		f := newFixture(t, s, nil)
		for _, size := range sizes {
			data := make([]byte, size)
			first, known, last := f.ep.SendActiveAsync(f.ctx, 77, nil, data), f.ep.CallAsync(f.ctx, echoID, nil, data), f.ep.CallAsync(f.ctx, 77, nil, data)
			require.ErrorIs(t, tagwire.WaitAll(first), tagwire.ErrNoHandler)
			require.NoError(t, tagwire.WaitAll(known))
			require.ErrorIs(t, tagwire.WaitAll(last), tagwire.ErrNoHandler)
		}
		require.ErrorContains(t, f.ep.SendActive(f.ctx, 77, nil, nil), "id 77")
		require.NoError(t, f.server.Handle(77, echo))
		_, err := f.ep.Call(f.ctx, 77, nil, nil)
		require.NoError(t, err)
	})
}

func TestLimitOfOneKeepsOrder(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		const count = 3000
		seen := make(chan got, count)
		f := newFixture(t, s, recorder(seen), tagwire.WithHandlerLimit(1))
		big, futures := make([]byte, large), make([]tagwire.Future[tagwire.Info], count)
		for i := range futures {
			data := big[:8]
			if i%500 == 0 {
				data = big
			}
			futures[i] = f.ep.SendActiveAsync(f.ctx, testID, binary.BigEndian.AppendUint16(nil, uint16(i)), data)
		}
		require.NoError(t, tagwire.WaitAll(futures...))
		for i := range count {
			require.EqualValues(t, i, binary.BigEndian.Uint16(wait.Receive(t, testutil.Patience, seen).header))
		}
	})
}

func TestWhatWasSentRunsAfterAcceptEvenIfThePeerHasClosed(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		ctx, server, seen := testutil.Context(t), s.Worker(t, tagwire.WithHandlerLimit(2)), make(chan got, 100)
		require.NoError(t, server.Handle(testID, recorder(seen)))
		ln, err := server.Listen("127.0.0.1:0")
		require.NoError(t, err)
		ep, err := s.Worker(t).Dial(ctx, ln.Addr().String())
		require.NoError(t, err)
		for range cap(seen) {
			require.NoError(t, ep.SendActive(ctx, testID, nil, []byte("early")))
		}
		require.NoError(t, ep.Shutdown(ctx))
		require.Empty(t, seen)

		back, err := ln.Accept(ctx)
		require.NoError(t, err)
		for range cap(seen) {
			require.Equal(t, "early", string(wait.Receive(t, testutil.Patience, seen).data))
		}
		require.Zero(t, back.Stats().UnexpectedBytes)
	})
}

func TestNoHandlerIsMissedBeforeAccept(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		ctx, server := testutil.Context(t), s.Worker(t)
		ln, err := server.Listen("127.0.0.1:0")
		require.NoError(t, err)
		ep, err := s.Worker(t).Dial(ctx, ln.Addr().String())
		require.NoError(t, err)
		handled, unhandled := ep.CallAsync(ctx, testID, nil, nil), ep.CallAsync(ctx, testID+1, nil, nil)
		select {
		case <-handled.Done():
			require.FailNow(t, "the call was answered before Accept")
		case <-time.After(20 * time.Millisecond):
		}

		require.NoError(t, server.Handle(testID, func(context.Context, *tagwire.Request) error { return nil }))
		_, err = ln.Accept(ctx)
		require.NoError(t, err)
		require.NoError(t, tagwire.WaitAll(handled))
		require.ErrorIs(t, tagwire.WaitAll(unhandled), tagwire.ErrNoHandler)
	})
}

func TestCancelledLargeMessageIsNeverReceived(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		h, seen := newHeld(), make(chan got, 1)
		f := newFixture(t, s, func(ctx context.Context, r *tagwire.Request) error {
			h.started <- ctx
			<-h.release
			return recorder(seen)(ctx, r)
		})
		send := f.ep.SendActiveAsync(f.ctx, testID, nil, make([]byte, large))
		wait.Receive(t, testutil.Patience, h.started)
		send.Cancel()
		require.ErrorIs(t, tagwire.WaitAll(send), context.Canceled)
		close(h.release)
		require.ErrorIs(t, wait.Receive(t, testutil.Patience, seen).err, tagwire.ErrWithdrawn)
	})
}

// queueActive sends active messages that wait behind one handler. The function that it returns
// lets them go, and checks that all run.
func queueActive(t *testing.T, s testutil.Setup) (f *fixture, requireAllRun func()) {
	const sent = 10
	h := newHeld()
	release := sync.OnceFunc(func() { close(h.release) })
	f = newFixture(t, s, h.handle, tagwire.WithHandlerLimit(1))
	t.Cleanup(release) // before the workers close
	for range sent {
		require.NoError(t, f.ep.SendActive(f.ctx, testID, nil, nil))
	}
	return f, func() {
		release()
		for range sent {
			wait.Receive(t, testutil.Patience, h.started)
		}
		require.Zero(t, f.back.Stats().UnexpectedBytes)
	}
}

func TestWhatADepartedPeerSentRunsThoughServeClosesItsEndpoint(t *testing.T) {
	for name, leave := range map[string]func(*tagwire.Endpoint){
		"closed":  func(ep *tagwire.Endpoint) { _ = ep.Close() },
		"aborted": func(ep *tagwire.Endpoint) { ep.Abort(nil) },
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Each(t, func(t *testing.T, s testutil.Setup) {
				f, requireAllRun := queueActive(t, s)
				require.NoError(t, f.ep.Send(f.ctx, 1, nil))
				_, err := f.back.Recv(f.ctx, tagwire.Any(), nil)
				require.NoError(t, err)

				leave(f.ep)
				_, err = f.back.Recv(f.ctx, tagwire.Any(), nil)
				require.Error(t, err)
				_ = f.back.Close() // as Serve does when its function's receives end
				requireAllRun()
			})
		})
	}
}

func TestWhatAClosingPeerSentRunsThoughItsStreamsEndClosesTheEndpoint(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		f, requireAllRun := queueActive(t, s)
		_, err := f.ep.OpenStream(f.ctx)
		require.NoError(t, err)
		stream, err := f.back.Streams().Accept()
		require.NoError(t, err)
		queued := f.ep.CallAsync(f.ctx, testID, nil, nil) // which keeps the close from ending
		closed := make(chan error, 1)
		go func() { closed <- f.ep.Shutdown(f.ctx) }()

		_, err = io.ReadAll(stream)
		require.NoError(t, err)
		require.NoError(t, f.back.Shutdown(f.ctx))
		require.NoError(t, <-closed)
		require.ErrorIs(t, tagwire.WaitAll(queued), tagwire.ErrRetry)
		requireAllRun()
	})
}
