package worker

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/internal/testutil/sockets"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

func TestALateDropSparesTheNextDial(t *testing.T) {
	var all streamDials
	old, _ := all.join("a")
	all.drop("a", old)
	next, mine := all.join("a")
	require.True(t, mine)
	all.drop("a", old)
	shared, mine := all.join("a")
	assert.False(t, mine)
	assert.Same(t, next, shared)
}

func TestAWaiterTakesOverADialOnlyIfItWasAbandoned(t *testing.T) {
	for _, abandoned := range []bool{false, true} {
		w, addr := newWorker(t), listen(t, newWorker(t)).Addr().String()
		d, _ := w.dialled.join(addr)
		waiter := wait.Blocked(t, patience, func() error {
			conn, err := w.DialStream(t.Context(), addr)
			if err == nil {
				_ = conn.Close() // nobody takes it
			}
			return err
		})
		d.err, d.abandoned = context.Canceled, abandoned
		w.dialled.drop(addr, d)
		close(d.done)
		if err := wait.Receive(t, patience, waiter); abandoned {
			assert.NoError(t, err)
		} else {
			assert.ErrorIs(t, err, d.err)
		}
	}
}

// overdue is a context whose deadline has passed, and whose timer has yet to fire.
// It tells its deadline only once told is closed.
type overdue struct {
	context.Context
	told <-chan struct{}
}

func (c overdue) Deadline() (time.Time, bool) {
	<-c.told
	return time.Unix(1, 0), true
}

func TestAWaiterDoesNotInheritAnotherCallersDeadline(t *testing.T) {
	w, addr, told := newWorker(t), sockets.Address(t), make(chan struct{})
	dial := func(ctx context.Context) <-chan error {
		return wait.Blocked(t, patience, func() error {
			_, err := w.DialStream(ctx, addr)
			return err
		})
	}
	hasty, patient := dial(overdue{t.Context(), told}), dial(t.Context())
	close(told)
	assert.ErrorIs(t, wait.Receive(t, patience, hasty), context.DeadlineExceeded)
	err := wait.Receive(t, patience, patient)
	assert.ErrorIs(t, err, os.ErrNotExist)
	assert.NotErrorIs(t, err, context.DeadlineExceeded)
}
