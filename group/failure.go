package group

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/group/internal/membership"
	"github.com/tagwire/tagwire/internal/printable"
)

// rollCallTimeout is how long a collective outlasts its context, to learn which ranks
// had not entered it. Unless one is stopped, that takes two round trips to the leader.
const rollCallTimeout = 100 * time.Millisecond

// failedPrefix begins the reason with which a failed group aborts its endpoints.
const failedPrefix = "the group has failed: "

// report proposes an entry about a rank of this group. The lock is held.
func (g *Group) report(kind membership.Kind, rank int, text string) {
	if g.life.Err() == nil {
		g.node.propose(membership.Entry{Kind: kind, Group: g.id, Rank: g.members[rank], Count: g.entered.Load(), Text: printable.Of(text)})
	}
}

func (g *Group) reportMismatch(format string, args ...any) {
	g.node.mu.Lock()
	defer g.node.mu.Unlock()
	g.report(membership.Mismatch, g.rank, fmt.Sprintf(format, args...))
}

// reportLink makes sure that the group fails, after an error of a connection to a rank.
func (g *Group) reportLink(rank int, err error) {
	g.node.mu.Lock()
	defer g.node.mu.Unlock()
	g.reportLinkLocked(rank, err)
}

func (g *Group) reportLinkLocked(rank int, err error) {
	abort, aborted := errors.AsType[*tagwire.AbortError](err)
	switch {
	case g.life.Err() != nil:
	case errors.Is(err, errExcluded):
		g.node.stop(errExcluded)
	case aborted && strings.HasPrefix(abort.Reason, failedPrefix):
		// The log most likely has the cause by now, which then comes first.
		g.report(membership.GaveUp, rank, strings.TrimPrefix(abort.Reason, failedPrefix))
	case errors.Is(err, tagwire.ErrPeerClosed), g.node.left[g.members[rank]]:
		g.report(membership.Closed, rank, "")
	case closedHere(err):
		g.report(membership.Closed, g.rank, "")
		g.fail(err)
	default:
		g.report(membership.Unreachable, rank, err.Error())
	}
}

// giveUp follows the end of a collective's context. The lock is held.
func (g *Group) giveUp(cause error) {
	g.report(membership.GaveUp, g.rank, cause.Error())
	g.awaitRollCall(&gaveUpError{rank: g.rank, reason: cause.Error()})
}

// awaitRollCall fails the group after a while with what the log says by then, or if it
// says nothing, with fallback. The lock is held.
func (g *Group) awaitRollCall(fallback error) {
	if g.rollCall != nil || g.life.Err() != nil {
		return
	}
	g.rollCall = time.AfterFunc(g.patience, func() {
		g.node.mu.Lock()
		defer g.node.mu.Unlock()
		if g.view.Failure.Kind != 0 {
			fallback = failureOf(g.view.Failure, g.view.Missing())
		}
		g.fail(fallback)
	})
}

// review acts on what the log now says about the group. The lock is held.
func (g *Group) review() {
	v, n := g.view, g.node
	if v.Limit != membership.NoLimit {
		g.limited.Store(true)
	}
	switch stopped := context.Cause(n.life); {
	case errors.Is(stopped, errExcluded):
		g.fail(g.exclusion())
	case stopped != nil:
		g.end(stopped) // the worker is closing the endpoints
	case v.Failure.Kind == membership.GaveUp && !v.AllAnswered():
		g.failing.Store(true) // first, so that a rank that is called absent stays out
		answer := membership.Entry{Kind: membership.Absent, Group: g.id, Rank: n.rank}
		if g.entered.Load() >= v.Failure.Count {
			answer.Kind = membership.Arrived
		}
		n.propose(answer)
		g.awaitRollCall(nil)
	case v.Failure.Kind != 0:
		g.fail(failureOf(v.Failure, v.Missing()))
	case g.entered.Load() > v.Limit:
		g.report(membership.Mismatch, g.rank, fmt.Sprintf("rank %d called Shrink, and rank %d a collective", v.LimitedBy, g.rank))
	}
}

func (g *Group) exclusion() error { return &RankError{Rank: g.rank, reason: errExcluded.Error()} }

// fail ends the group with an error, unless it has ended. The lock is held.
func (g *Group) fail(err error) {
	if g.life.Err() != nil {
		return
	}
	reason := errors.New(failedPrefix + err.Error())
	for _, ep := range g.finish(err) {
		g.node.tasks.Go(func() { ep.Abort(reason) })
	}
}
