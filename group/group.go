package group

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/group/internal/membership"
	"github.com/tagwire/tagwire/group/internal/schedule"
)

// Group is a fixed set of ranks, as an MPI communicator is. Its collectives, Split and
// Shrink run one at a time. Its other methods are safe from any goroutine, and different
// groups are independent.
type Group struct {
	node    *node
	id      uint64 // the same at every member
	rank    int
	members []int // their ranks in the job

	life context.Context // its cause is the group's failure, or ErrClosed
	end  context.CancelCauseFunc

	links, programLinks *links

	state   atomic.Uint32 // idle, running, watched or interrupted
	entered atomic.Uint64 // the number of the latest collective
	limited atomic.Bool   // some rank has called Shrink
	failing atomic.Bool   // a rank has given up, and only the roll call is awaited

	// The node's lock guards these.
	view     *membership.View
	rollCall *time.Timer   // runs from when a rank gives up
	patience time.Duration // with it: rollCallTimeout, but for tests
	closed   bool
	watch    contextWatch // also read by the running collective, which alone writes it

	// The running collective owns these.
	routes           []route // by rank
	plan             schedule.Plan
	detached         []detachedSend
	hold             tagwire.Hold // of its buffers, which it copies and combines itself
	probe            tagwire.Hold // for checkOpen
	parts            [][]byte     // of an AllToAll
	yielder          yielder
	planned          signature
	scratch, staging []byte
}

// open makes a group of those ranks of the job, which include this one. The lock is held.
func (n *node) open(id uint64, members []int) *Group {
	g := &Group{node: n, id: id, members: members, view: membership.NewView(id, members), routes: make([]route, len(members)), patience: rollCallTimeout}
	g.rank, _ = g.view.Place(n.rank)
	g.plan = schedule.Plan{Limits: schedule.Default, Rank: g.rank, Size: len(members)}
	g.life, g.end = context.WithCancelCause(context.Background())
	g.links, g.programLinks = newLinks(g.life, n, forCollectives, id), newLinks(g.life, n, forProgram, id)
	n.groups[id] = g
	for _, e := range n.applied {
		g.view.Apply(e)
	}
	g.review()
	n.announce()
	return g
}

// forgo records that this rank will take no further part in a group, so that no member
// waits for it. The lock is held.
func (n *node) forgo(id uint64) {
	delete(n.groups, id)
	n.closed[id] = true
	for _, e := range n.applied {
		if e.Kind == membership.Shrinks && e.Group == id {
			n.propose(membership.Entry{Kind: membership.Quits, Group: id, Rank: n.rank})
			break
		}
	}
	n.announce()
}

// Rank returns this process's number in the group, from 0.
func (g *Group) Rank() int { return g.rank }

// Size returns the number of ranks in the group. It never changes.
func (g *Group) Size() int { return len(g.members) }

// Close ends this rank's part in the group, without waiting for the others to close. It
// leaves alone the groups that were split from it. A process that ends with a group open
// has died, as far as the other ranks can tell.
//
// A nil result means that the group had failed, or that its ranks have all that was sent.
// Closing a nil group, as Split may return, does nothing.
func (g *Group) Close() error {
	if g == nil {
		return nil
	}
	n := g.node
	n.mu.Lock()
	if g.closed {
		n.mu.Unlock()
		return nil
	}
	g.closed = true
	endpoints := g.finish(tagwire.ErrClosed)
	if g.watch.stop != nil {
		g.watch.stop()
	}
	n.forgo(g.id)
	if next := g.successor(); g.limited.Load() && n.groups[next] == nil {
		n.forgo(next) // a Shrink that did not wait for its result
	}
	last := len(n.groups) == 0
	n.mu.Unlock()

	err := closeAll(endpoints)
	if last {
		err = errors.Join(err, n.leave())
	}
	if err != nil {
		return fmt.Errorf("group: Close: %w", err)
	}
	return nil
}

// finish ends the group's life, and returns its endpoints for the caller to end. The lock is held.
func (g *Group) finish(cause error) []*tagwire.Endpoint {
	g.end(cause)
	if g.rollCall != nil {
		g.rollCall.Stop()
	}
	return append(g.links.end(), g.programLinks.end()...)
}
