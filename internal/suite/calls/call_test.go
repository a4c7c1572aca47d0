package calls

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

func checkEveryForm(t *testing.T, f *fixture) {
	for _, size := range sizes {
		data, buf := testutil.Pattern(uint64(size), size), make([]byte, size+1)
		reply, err := f.ep.Call(f.ctx, echoID, nil, data)
		require.NoError(t, err)
		testutil.SameBytes(t, data, reply)

		reply, err = f.ep.CallAsync(f.ctx, echoID, nil, data).Wait()
		require.NoError(t, err)
		testutil.SameBytes(t, data, reply)

		m, err := f.ep.CallMessage(f.ctx, echoID, nil, data)
		require.NoError(t, err)
		require.Same(t, f.ep, m.From)

		info, err := f.ep.CallInto(f.ctx, echoID, nil, data, buf)
		require.NoError(t, err)
		testutil.SameBytes(t, data, buf[:info.Len])
		testutil.SameBytes(t, data, m.Data)
		m.Release()

		clear(buf)
		info, err = f.ep.CallIntoAsync(f.ctx, echoID, nil, data, buf).Wait()
		require.NoError(t, err)
		testutil.SameBytes(t, data, buf[:info.Len])
	}
}

func TestCallInEveryFormAndSize(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) { checkEveryForm(t, newFixture(t, s, nil)) })
}

func TestCallUnderEveryScheme(t *testing.T) {
	for _, scheme := range []tagwire.Scheme{tagwire.SchemeGet, tagwire.SchemePut, tagwire.SchemeStaged, tagwire.SchemePipeline, tagwire.SchemeFragments} {
		for _, transport := range testutil.Transports() {
			t.Run(fmt.Sprint(scheme, "/", transport), func(t *testing.T) {
				fail := func(context.Context, *tagwire.Request) error { return &tagwire.CallError{Code: 3} }
				f := newFixture(t, testutil.Setup{Transport: transport}, fail, tagwire.WithScheme(scheme), tagwire.WithRendezvousThreshold(0), tagwire.WithLanes(2))
				checkEveryForm(t, f)
				_, err := f.ep.Call(f.ctx, testID, nil, nil)
				require.EqualValues(t, 3, callError(t, err).Code)
			})
		}
	}
}

func TestCallsFromManyGoroutinesGetTheirOwnReplies(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		f := newFixture(t, s, nil, tagwire.WithHandlerLimit(4))
		var callers errgroup.Group
		for g := range 16 {
			callers.Go(func() error {
				for i := 0; i < 50; i += testutil.Scaled(1, 7) {
					want := fmt.Sprint(g, "/", i, strings.Repeat(".", i*i*g*3))
					if got, err := f.ep.Call(f.ctx, echoID, nil, []byte(want)); err != nil || string(got) != want {
						return fmt.Errorf("call %d of caller %d: %.20q, %w", i, g, got, err)
					}
				}
				return nil
			})
		}
		require.NoError(t, callers.Wait())
	})
}

func callError(t *testing.T, err error) *tagwire.CallError {
	t.Helper()
	var failure *tagwire.CallError
	require.ErrorAs(t, err, &failure)
	return failure
}

func TestHandlerFailuresReachTheCaller(t *testing.T) {
	cases := map[string]struct {
		fail func() error
		want tagwire.CallError
	}{
		"plain":   {func() error { return errors.New("no luck") }, tagwire.CallError{Code: tagwire.CodeUnknown, Message: "no luck"}},
		"coded":   {func() error { return fmt.Errorf("wrapped: %w", &tagwire.CallError{Code: 404, Message: "gone"}) }, tagwire.CallError{Code: 404, Message: "gone"}},
		"long":    {func() error { return errors.New(strings.Repeat("x", 9999)) }, tagwire.CallError{Message: strings.Repeat("x", 512)}},
		"panic":   {func() error { panic("a secret") }, tagwire.CallError{Code: tagwire.CodePanic, Message: "the handler panicked"}},
		"goexit":  {func() error { runtime.Goexit(); return nil }, tagwire.CallError{Code: tagwire.CodePanic, Message: "the handler panicked"}},
		"nil":     {func() error { return (*tagwire.CallError)(nil) }, tagwire.CallError{Code: tagwire.CodePanic, Message: "the handler panicked"}},
		"nested":  {func() error { return tagwire.ErrRetry }, tagwire.CallError{Message: tagwire.ErrRetry.Error()}},
		"expired": {func() error { return context.DeadlineExceeded }, tagwire.CallError{Code: tagwire.CodeDeadline, Message: "context deadline exceeded"}},
	}
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		f := newFixture(t, s, func(_ context.Context, r *tagwire.Request) error { return cases[string(r.Header)].fail() }, tagwire.WithHandlerLimit(1))
		for name, c := range cases {
			for _, size := range []int{8, large} {
				_, err := f.ep.Call(f.ctx, testID, []byte(name), make([]byte, size))
				assert.Equal(t, c.want, *callError(t, err), name)
				assert.NotErrorIs(t, err, tagwire.ErrRetry, "the handler has run")
				assert.Equal(t, name == "expired", errors.Is(err, context.DeadlineExceeded))
			}
		}
		f.stillWorks(t)
	})
}

func TestReplyThatDoesNotFit(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		f := newFixture(t, s, func(_ context.Context, r *tagwire.Request) error {
			buf := make([]byte, r.Len)
			return errors.Join(r.Recv(buf), r.Reply(buf))
		}, tagwire.WithMaxMessage(50))
		for _, size := range []int{100, large} {
			data := testutil.Pattern(1, size)
			info, err := f.ep.CallInto(f.ctx, testID, nil, data, make([]byte, size-1))
			require.ErrorIs(t, err, tagwire.ErrTruncated)
			require.Equal(t, size, info.Len)
			_, err = f.ep.Call(f.ctx, testID, nil, data)
			require.ErrorIs(t, err, tagwire.ErrTooLarge)

			buf := make([]byte, size)
			_, err = f.ep.CallInto(f.ctx, testID, nil, data, buf)
			require.NoError(t, err)
			testutil.SameBytes(t, data, buf)
		}
		_, err := f.ep.Call(f.ctx, echoID, nil, make([]byte, large))
		require.Contains(t, callError(t, err).Message, "exceeds the limit of 50")
	})
}

func TestReplyAllocatedOffTheTurn(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		want := testutil.Pattern(5, 4<<20+1)
		f := newFixture(t, s, func(_ context.Context, r *tagwire.Request) error { return r.Reply(want) })
		got, err := f.ep.Call(f.ctx, testID, nil, nil)
		require.NoError(t, err)
		testutil.SameBytes(t, want, got)
	})
}

func TestHandlerCallsBack(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		a, b := s.Worker(t), s.Worker(t)
		countDown := func(ctx context.Context, r *tagwire.Request) error {
			if len(r.Header) == 0 {
				return r.Reply([]byte("bottom"))
			}
			reply, err := r.From.Call(ctx, testID, r.Header[1:], nil)
			return errors.Join(err, r.Reply(reply))
		}
		require.NoError(t, errors.Join(a.Handle(testID, countDown), b.Handle(testID, countDown)))
		ep, _ := testutil.Connect(t, a, b)
		reply, err := ep.Call(testutil.Context(t), testID, make([]byte, 20), nil)
		require.NoError(t, err)
		require.Equal(t, "bottom", string(reply))
	})
}

func TestMisuseIsAnError(t *testing.T) {
	kept, results := make(chan *tagwire.Request, 1), make(chan error, 1)
	f := newFixture(t, testutil.Setup{Transport: testutil.Transports()[0]}, func(_ context.Context, r *tagwire.Request) error {
		_ = r.Reply(nil)
		results <- r.Reply(nil)
		kept <- r
		return nil
	}, tagwire.WithHandlerLimit(1))
	require.ErrorContains(t, f.server.Handle(echoID, echo), "already has a handler")
	require.ErrorContains(t, f.server.Handle(9, nil), "nil")

	require.NoError(t, f.ep.SendActive(f.ctx, testID, nil, nil))
	require.ErrorContains(t, wait.Receive(t, testutil.Patience, results), "takes no reply")
	<-kept
	_, err := f.ep.Call(f.ctx, testID, nil, nil)
	require.NoError(t, err)
	require.ErrorContains(t, wait.Receive(t, testutil.Patience, results), "already had its reply")

	f.stillWorks(t)
	r := <-kept
	_, err = r.Data()
	for _, err := range []error{err, r.Recv(nil), r.Reply(nil)} {
		require.ErrorContains(t, err, "handler has returned")
	}

	_, err = f.ep.Call(f.ctx, echoID, make([]byte, tagwire.MaxHeader+1), nil)
	require.ErrorIs(t, err, tagwire.ErrTooLarge)
	require.ErrorIs(t, f.ep.SendActive(f.ctx, echoID, make([]byte, tagwire.MaxHeader+1), nil), tagwire.ErrTooLarge)

	require.NoError(t, f.server.Close())
	require.ErrorIs(t, f.server.Handle(9, echo), tagwire.ErrClosed)
	_, err = tagwire.NewWorker(tagwire.WithHandlerLimit(0))
	require.ErrorContains(t, err, "WithHandlerLimit")
}

func TestAReleasedReplyLeavesNoGarbage(t *testing.T) {
	f, data := newFixture(t, testutil.Setup{Transport: testutil.Transports()[0]}, nil), make([]byte, large)
	for _, size := range []int{3000, large} {
		const calls = 200
		buffers := map[*byte]bool{}
		for range calls {
			m, err := f.ep.CallMessage(f.ctx, echoID, nil, data[:size])
			require.NoError(t, err)
			buffers[&m.Data[0]] = true
			m.Release()
		}
		require.Less(t, len(buffers), calls*3/4) // the race detector's pools drop a quarter, here and at the server
	}
}
