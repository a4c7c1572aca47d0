package rma

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

func TestASliceOfAClosedRegionFailsEveryOperation(t *testing.T) {
	each(t, func(t *testing.T, l *link) {
		const echo, misuse = 1, 2
		ctx, ep, key := l.ctx, l.ep, l.region(1<<20, tagwire.ReadWrite).Key()
		closed, err := l.initiator.Alloc(1<<20, tagwire.Local)
		require.NoError(t, err)
		whole := closed.Bytes()
		require.NoError(t, ep.Put(ctx, key, 0, whole))
		require.NoError(t, closed.Close())
		next, err := l.initiator.Alloc(1<<20, tagwire.Local)
		require.NoError(t, err)

		require.NoError(t, l.target.Handle(echo, func(_ context.Context, r *tagwire.Request) error { return r.Reply([]byte("hi")) }))
		misuses := make(chan error, 2)
		require.NoError(t, l.target.Handle(misuse, func(_ context.Context, r *tagwire.Request) error {
			misuses <- r.Recv(whole)
			misuses <- r.Reply(whole)
			return r.Reply([]byte("still"))
		}))
		stream, err := ep.OpenStream(ctx)
		require.NoError(t, err)
		for range 2 {
			require.NoError(t, l.back.Send(ctx, 1, []byte("kept")))
		}
		claim, err := ep.Claim(ctx, tagwire.Exact(1))
		require.NoError(t, err)

		for _, stale := range [][]byte{whole[100:108], whole} {
			good := next.Bytes()[:8]
			spans := []tagwire.Span{{Key: key, Data: good}, {Key: key, Data: stale}}
			for name, err := range map[string]error{
				"Send":       ep.Send(ctx, 1, stale),
				"SendAsync":  tagwire.WaitAll(ep.SendAsync(ctx, 1, stale)),
				"SendSync":   ep.SendSync(ctx, 1, stale),
				"SendGather": ep.SendGather(ctx, 1, good, stale),
				"SendFrames": ep.SendFrames(ctx, 1, good, stale),
				"SendActive": ep.SendActive(ctx, echo, nil, stale),
				"header":     ep.SendActive(ctx, echo, stale[:8], nil),
				"Call":       second(ep.Call(ctx, echo, nil, stale)),
				"CallInto":   second(ep.CallInto(ctx, echo, nil, nil, stale)),
				"Recv":       second(ep.Recv(ctx, tagwire.Any(), stale)),
				"RecvAsync":  tagwire.WaitAll(l.initiator.RecvAsync(ctx, tagwire.Any(), stale)),
				"Claim.Recv": second(claim.Recv(ctx, stale)),
				"Put":        ep.Put(ctx, key, 0, stale),
				"Get":        ep.Get(ctx, key, 0, stale),
				"PutBatch":   ep.PutBatch(ctx, spans),
				"GetBatch":   ep.GetBatch(ctx, spans),
				"Write":      second(stream.Write(stale)),
				"Read":       second(stream.Read(stale)),
				"Register":   second(l.initiator.Register(stale, tagwire.Local)),
			} {
				require.ErrorIs(t, err, tagwire.ErrClosed, name)
			}
		}

		reply, err := ep.Call(ctx, misuse, nil, []byte("x"))
		require.NoError(t, err)
		require.Equal(t, "still", string(reply))
		require.ErrorIs(t, <-misuses, tagwire.ErrClosed)
		require.ErrorIs(t, <-misuses, tagwire.ErrClosed)

		testutil.SameBytes(t, make([]byte, 1<<20), next.Bytes())
		require.NoError(t, second(claim.Recv(ctx, next.Bytes())), "the claim stands")
		require.NoError(t, second(ep.Recv(ctx, tagwire.Any(), next.Bytes())), "no message was consumed")
	})
}

// startClosing returns once the Close of r has begun.
func startClosing(r *tagwire.Region) <-chan error {
	closed := make(chan error, 1)
	go func() { closed <- r.Close() }()
	for g, err := r.Grant(0, 0, tagwire.Local); err == nil; g, err = r.Grant(0, 0, tagwire.Local) {
		g.Revoke()
		runtime.Gosched()
	}
	return closed
}

// Otherwise transfers that overlap would keep Close waiting for ever.
func TestAClosingRegionStartsNoMoreTransfers(t *testing.T) {
	each(t, func(t *testing.T, l *link) {
		ctx, ep, key := l.ctx, l.ep, l.region(1<<20, tagwire.ReadWrite).Key()
		r, err := l.initiator.Alloc(1<<20, tagwire.Local)
		require.NoError(t, err)
		other, err := l.initiator.Alloc(8, tagwire.Local)
		require.NoError(t, err)
		whole := r.Bytes()
		require.NoError(t, ep.Put(ctx, key, 0, whole))
		posted := ep.RecvAsync(ctx, tagwire.Any(), whole)
		closed := startClosing(r)

		for _, late := range [][]byte{whole[:8], whole} {
			spans := []tagwire.Span{{Key: key, Data: other.Bytes()}, {Key: key, Data: late}}
			require.ErrorIs(t, ep.Put(ctx, key, 0, late), tagwire.ErrClosed)
			require.ErrorIs(t, ep.Get(ctx, key, 0, late), tagwire.ErrClosed)
			require.ErrorIs(t, ep.PutBatch(ctx, spans), tagwire.ErrClosed)
			require.ErrorIs(t, ep.GetBatch(ctx, spans[1:]), tagwire.ErrClosed)
			require.ErrorIs(t, ep.Send(ctx, 1, late), tagwire.ErrClosed)
			require.ErrorIs(t, ep.SendSync(ctx, 1, late), tagwire.ErrClosed)
			require.ErrorIs(t, second(ep.CallInto(ctx, 1, nil, nil, late)), tagwire.ErrClosed)
			require.ErrorIs(t, second(ep.RecvScatter(ctx, tagwire.Any(), other.Bytes(), late)), tagwire.ErrClosed)
		}
		require.NoError(t, l.back.Send(ctx, 1, []byte("last")))
		require.NoError(t, tagwire.WaitAll(posted))
		require.NoError(t, <-closed)
	})
}

func TestCloseWaitsForAStreamsRead(t *testing.T) {
	each(t, func(t *testing.T, l *link) {
		r, err := l.initiator.Alloc(8, tagwire.Local)
		require.NoError(t, err)
		stream, err := l.ep.OpenStream(l.ctx)
		require.NoError(t, err)
		back, err := l.back.Streams().Accept()
		require.NoError(t, err)
		buf := r.Bytes()
		read := wait.Blocked(t, testutil.Patience, func() error { return second(stream.Read(buf)) })
		closed := startClosing(r)
		require.NotNil(t, r.Bytes(), "it was freed under the read")
		require.NoError(t, second(back.Write([]byte("late"))))
		require.NoError(t, <-read)
		require.NoError(t, <-closed)
	})
}

// A copy without a hold would fault. Each use copies as much as a short cut takes, to widen the race.
func TestCloseMayRaceWithSmallOperations(t *testing.T) {
	const echo, size = 1, 32 << 10
	uses := map[string]func(l *link, buf []byte) error{
		"Send": func(l *link, buf []byte) error { return l.ep.Send(l.ctx, 1, buf) },
		"SendGather": func(l *link, buf []byte) error {
			return l.ep.SendGather(l.ctx, 1, slices.Collect(slices.Chunk(buf, 64))...)
		},
		"header": func(l *link, buf []byte) error { return second(l.ep.Call(l.ctx, echo, buf[:512], nil)) },
		"Recv": func(l *link, buf []byte) error {
			return errors.Join(l.back.Send(l.ctx, 1, make([]byte, size)), second(l.ep.Recv(l.ctx, tagwire.Any(), buf)))
		},
	}
	each(t, func(t *testing.T, l *link) {
		require.NoError(t, l.target.Handle(echo, func(context.Context, *tagwire.Request) error { return nil }))
		inbox := l.back.Inbox(l.ctx, tagwire.Any())
		defer inbox.Close()
		go func() {
			for m := range inbox.C {
				m.Release()
			}
		}()
		for name, use := range uses {
			for range testutil.Scaled(40, 10) {
				r, err := l.initiator.Alloc(size, tagwire.Local)
				require.NoError(t, err)
				buf, closed := r.Bytes(), make(chan error)
				require.NoError(t, use(l, buf), name)
				go func() { closed <- r.Close() }()
				for err == nil {
					err = use(l, buf)
				}
				require.ErrorIs(t, err, tagwire.ErrClosed, name)
				require.NoError(t, <-closed)
				discardArrived(t, l.ep)
			}
		}
	})
}

func discardArrived(t *testing.T, ep *tagwire.Endpoint) {
	for _, found, _ := ep.TryProbe(tagwire.Any()); found; _, found, _ = ep.TryProbe(tagwire.Any()) {
		require.NoError(t, ep.DiscardOne(tagwire.Any()))
	}
}

func TestAWorkerUsesASliceOfAnotherWorkersRegion(t *testing.T) {
	each(t, func(t *testing.T, l *link) {
		r, err := l.target.Alloc(large(), tagwire.Local)
		require.NoError(t, err)
		data, got := l.fill(r, 1), make([]byte, r.Len())
		sent := l.ep.SendAsync(l.ctx, 1, r.Bytes())
		closed := startClosing(r)
		require.NoError(t, second(l.back.Recv(l.ctx, tagwire.Any(), got)))
		require.NoError(t, tagwire.WaitAll(sent))
		require.NoError(t, <-closed)
		testutil.SameBytes(t, data, got)
	})
}

func second[T any](_ T, err error) error { return err }

func TestFlushFailsOnceAMappedRegionsOwnerIsDead(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		ctx, w := testutil.Context(t), s.Worker(t)
		for range testutil.Scaled(10, 3) {
			p, ep, keys := startPeer(t, s, w, tagwire.Key{})
			require.NoError(t, ep.Put(ctx, keys[0], 0, []byte{1}))
			require.NoError(t, ep.Flush(ctx))
			p.Kill()
			if ep.Put(ctx, keys[0], 0, []byte{2}) == nil {
				require.ErrorIs(t, ep.Flush(ctx), tagwire.ErrPeerLost)
			}
		}
	})
}

func TestFlushOfAMappingNeedsNoAnswerFromAStoppedOwner(t *testing.T) {
	testutil.Need(t, "shm")
	ctx, s := testutil.Context(t), testutil.Setup{Transport: "shm"}
	p, ep, keys := startPeer(t, s, s.Worker(t, tagwire.WithPeerTimeout(time.Hour)), tagwire.Key{})
	require.NoError(t, ep.Put(ctx, keys[0], 0, []byte{1}))
	p.Stop()
	require.NoError(t, ep.Flush(ctx))
	p.Kill()
}
