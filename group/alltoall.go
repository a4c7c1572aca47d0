package group

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/tagwire/tagwire/group/internal/schedule"
)

// Each rank first sends every other a slot, by a schedule that needs few connections. A
// slot has the length of a part, and the part itself if it is short. Only longer parts go
// straight to their ranks.
const (
	lengthSize = 8
	maxInline  = 128
	slotSize   = lengthSize + maxInline

	maxPart = min(maxCount, math.MaxInt)

	// A length is only its sender's word. So a part gets this much memory at first, and
	// partGrowth times as much whenever that is full.
	firstRoom  = 256 << 20
	partGrowth = 16
)

// AllToAll sends out[i] to rank i, and returns what each rank sent to this one. The parts
// may have any lengths, which their receivers need not know. The result is the caller's,
// and shares no memory with out.
func AllToAll(ctx context.Context, g *Group, out [][]byte) ([][]byte, error) {
	c := call{signature: signature{collective: allToAll, count: slotSize}}
	if len(out) != g.Size() {
		c.flaw = fmt.Errorf("there are %d parts, for %d ranks", len(out), g.Size())
	}
	var in [][]byte
	err := g.begin(ctx, &c)
	if err == nil {
		in, err = g.exchangeParts(&c, out)
	}
	if err := g.conclude(ctx, &c, err); err != nil {
		return nil, err
	}
	return in, nil
}

func (g *Group) exchangeParts(c *call, out [][]byte) ([][]byte, error) {
	if c.flaw = g.node.worker.Hold(&g.hold, out...); c.flaw != nil {
		return nil, g.reportFlaw(c)
	}
	g.parts = out
	defer func() { g.parts = nil }()
	size := g.Size()
	c.src, c.dst = make([]byte, size*slotSize), make([]byte, size*slotSize)
	for rank, part := range out {
		slot := c.src[rank*slotSize:]
		if binary.LittleEndian.PutUint64(slot, uint64(len(part))); len(part) <= maxInline {
			copy(slot[lengthSize:], part)
		}
	}
	if err := g.execute(c); err != nil {
		return nil, err
	}

	in := make([][]byte, size)
	in[g.rank] = bytes.Clone(out[g.rank])
	for distance := 1; distance < size; distance++ {
		to, from := (g.rank+distance)%size, (g.rank-distance+size)%size
		slot := c.dst[from*slotSize:]
		length := binary.LittleEndian.Uint64(slot)
		if length > maxPart {
			g.reportMismatch("rank %d has a part of %d bytes, and the limit is %d", from, length, maxPart)
			return nil, errReported
		}
		var err error
		if in[from], err = g.exchangeLong(c, to, out[to], from, int(length)); err != nil {
			return nil, err
		}
		if length <= maxInline {
			in[from] = slot[lengthSize:][:length:length]
		}
	}
	return in, nil
}

// exchangeLong sends one part and receives another of that length, each unless it fitted
// its slot.
func (g *Group) exchangeLong(c *call, to int, out []byte, from, length int) (in []byte, _ error) {
	for start, end := int64(0), int64(firstRoom); ; start, end = end, end*partGrowth {
		var sent, received []byte
		if int64(len(out)) > max(start, maxInline) {
			sent = out[start:min(end, int64(len(out)))]
		} else {
			to = schedule.Nobody
		}
		if int64(length) > max(start, maxInline) {
			grown := make([]byte, min(end, int64(length)))
			in, received = grown, grown[copy(grown, in):]
		} else {
			from = schedule.Nobody
		}
		if to == schedule.Nobody && from == schedule.Nobody {
			return in, nil
		}
		if err := g.transfer(c, to, sent, from, received, nil); err != nil {
			return nil, err
		}
	}
}
