package group

import (
	"bytes"
	"context"
	"encoding/binary"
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
