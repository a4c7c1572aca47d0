package group

import (
	"bytes"
	"context"
	"encoding/binary"
	"time"

	"github.com/tagwire/tagwire/group/internal/schedule"
)

// CutShort makes a repeat of the last collective return after that many steps, and
// reports whether it has so many.
func (g *Group) CutShort(steps int) bool {
	if steps > len(g.plan.Steps) {
		return false
	}
	g.plan.Steps = g.plan.Steps[:steps]
	return true
}

// ClaimPart is the start of an AllToAll in which every part is said to have that length.
func (g *Group) ClaimPart(ctx context.Context, length uint64) error {
	slot := binary.LittleEndian.AppendUint64(nil, length)
	src := bytes.Repeat(append(slot, make([]byte, maxInline)...), g.Size())
	return g.run(ctx, &call{signature: signature{collective: allToAll, count: slotSize}, src: src, dst: make([]byte, len(src))})
}

// HasLink reports whether a collective has got as far as needing another rank.
func (g *Group) HasLink() bool {
	g.node.mu.Lock()
	defer g.node.mu.Unlock()
	return len(g.links.byRank) > 0
}

// SwapDetached has each of two ranks send src to the other in a detached step, and then
// receive. No schedule does that yet: theirs send a copy. Held runs once src is held.
func (g *Group) SwapDetached(ctx context.Context, src []byte, held func()) error {
	c := newCall(allReduce, make([]byte, len(src)), src, len(src))
	err := g.begin(ctx, &c)
	if err == nil {
		g.planned, g.plan.Steps = c.signature, []schedule.Step{
			{To: 1 - g.rank, Send: schedule.Span{Buf: schedule.Src, Len: len(src)}, From: schedule.Nobody, Detached: true},
			{From: 1 - g.rank, Recv: schedule.Span{Buf: schedule.Dst, Len: len(src)}, To: schedule.Nobody},
		}
		held()
		err = g.execute(&c)
	}
	return g.conclude(ctx, &c, err)
}

// SetRollCallTimeout is for a test that needs the live ranks to answer, on a loaded machine too.
func (g *Group) SetRollCallTimeout(d time.Duration) {
	g.node.mu.Lock()
	defer g.node.mu.Unlock()
	g.patience = d
}
