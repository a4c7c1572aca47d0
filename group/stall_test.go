package group_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/group"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/child"
)

// withLastRankStopped gives a test the other ranks of a job that would wait an hour for it.
func withLastRankStopped(t *testing.T, size int, test func(t *testing.T, ranks []rank)) {
	if !child.CanStop {
		t.Skip("this system cannot stop a process")
	}
	for _, transport := range testutil.Transports() {
		t.Run(transport, func(t *testing.T) {
			process, ranks := jobWithVictim(t, place{Transport: transport, Rank: size - 1, Size: size, PeerTimeout: time.Hour})
			defer process.Kill()
			process.Stop()
			test(t, ranks)
		})
	}
}

func TestAStoppedRankDoesNotDelayNewsOfADeath(t *testing.T) {
	withLastRankStopped(t, 5, func(t *testing.T, ranks []rank) {
		requireBlames(t, 3, during(t, ranks[:3], barrier, func() { ranks[3].worker.Abort(errors.New("doomed")) })...)
	})
}

func TestAContextsEndNamesAStoppedRankAndFreesTheOthers(t *testing.T) {
	withLastRankStopped(t, 5, func(t *testing.T, ranks []rank) {
		errs := together(t, ranks, func(ctx context.Context, i int, r rank) error {
			if i == 1 {
				r.SetRollCallTimeout(time.Second)
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, 20*time.Millisecond)
				defer cancel()
			}
			return r.Barrier(ctx)
		})
		require.Regexp(t, `waiting for ranks? (.*[ -])?4$`, errs[1].Error())
		require.ErrorContains(t, errs[0], "rank 1 gave up")
	})
}

// The root meets most of these ranks for the first time in the Gather.
func TestRanksMayCloseWhileTheRootStillGathers(t *testing.T) {
	const size, count = 8, 100 << 10
	for _, transport := range testutil.Transports() {
		all := make([]byte, size*count)
		succeed(t, newJob(t, size, tagwire.WithTransports(transport)), func(ctx context.Context, i int, r rank) error {
			mine := make([]byte, count)
			mine[count-1] = byte(i)
			return errors.Join(group.Gather(ctx, r.Group, 0, all, mine), r.Close())
		})
		for i := range size {
			require.EqualValues(t, i, all[(i+1)*count-1])
		}
	}
}
