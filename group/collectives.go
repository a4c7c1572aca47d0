package group

import (
	"context"
	"errors"
	"fmt"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/group/internal/kernel"
)

// Op is how a reduction combines two elements.
type Op uint8

// The reductions are Go's +, *, min and max: integers wrap round, a NaN wins, and complex
// numbers have no Min or Max. The order in which ranks are combined depends only on the
// collective, its length and root, and the group's size, so results repeat to the bit.
const (
	Sum  = Op(kernel.Sum)
	Prod = Op(kernel.Prod)
	Min  = Op(kernel.Min)
	Max  = Op(kernel.Max)
)

func (op Op) String() string { return kernel.Op(op).String() }

// Barrier returns once every rank has called it.
func (g *Group) Barrier(ctx context.Context) error {
	return g.run(ctx, &call{signature: signature{collective: barrier}})
}

// Broadcast fills every rank's buf with the root's.
func Broadcast[T tagwire.Number](ctx context.Context, g *Group, root int, buf []T) error {
	c := newCall(broadcast, buf, nil, len(buf))
	c.root = root
	return g.run(ctx, &c)
}

// AllReduce sets dst[i], on every rank, to the reduction of all the ranks' src[i]. Every
// rank gets the same bits. Dst may be src.
func AllReduce[T tagwire.Number](ctx context.Context, g *Group, dst, src []T, op Op) error {
	c := newCall(allReduce, dst, src, len(src))
	c.op, c.flaw = kernel.Op(op), checkBlock(c.typ, "dst", c.dst, "src", c.src, 0, 1)
	return g.run(ctx, &c)
}

// Reduce is [AllReduce] with the result only at the root. Other ranks' dst is ignored.
func Reduce[T tagwire.Number](ctx context.Context, g *Group, root int, dst, src []T, op Op) error {
	c := newCall(reduce, dst, src, len(src))
	if c.root, c.op = root, kernel.Op(op); g.rank == root {
		c.flaw = checkBlock(c.typ, "dst", c.dst, "src", c.src, 0, 1)
	} else {
		c.dst = nil
	}
	return g.run(ctx, &c)
}

// ReduceScatter is [AllReduce] with each rank getting one block of the result. Src has a
// block of len(dst) for each rank, in order. Dst may be this rank's block of src.
func ReduceScatter[T tagwire.Number](ctx context.Context, g *Group, dst, src []T, op Op) error {
	c := newCall(reduceScatter, dst, src, len(dst))
	c.op, c.flaw = kernel.Op(op), checkBlock(c.typ, "src", c.src, "dst", c.dst, g.rank, g.Size())
	return g.run(ctx, &c)
}

// AllGather fills dst, on every rank, with all the ranks' src in order. They have one
// length. Src may be this rank's block of dst.
func AllGather[T tagwire.Number](ctx context.Context, g *Group, dst, src []T) error {
	c := newCall(allGather, dst, src, len(src))
	c.flaw = checkBlock(c.typ, "dst", c.dst, "src", c.src, g.rank, g.Size())
	return g.run(ctx, &c)
}

// Gather is [AllGather] with the result only at the root. Other ranks' dst is ignored.
func Gather[T tagwire.Number](ctx context.Context, g *Group, root int, dst, src []T) error {
	c := newCall(gather, dst, src, len(src))
	if c.root = root; g.rank == root {
		c.flaw = checkBlock(c.typ, "dst", c.dst, "src", c.src, g.rank, g.Size())
	} else {
		c.dst = nil
	}
	return g.run(ctx, &c)
}

// Scatter fills each rank's dst with its block of the root's src, which has a block of
// len(dst) for each rank, in order. Other ranks' src is ignored. The root's dst may be its
// block of src.
func Scatter[T tagwire.Number](ctx context.Context, g *Group, root int, dst, src []T) error {
	c := newCall(scatter, dst, src, len(dst))
	if c.root = root; g.rank == root {
		c.flaw = checkBlock(c.typ, "src", c.src, "dst", c.dst, g.rank, g.Size())
	} else {
		c.src = nil
	}
	return g.run(ctx, &c)
}

func newCall[T tagwire.Number](what collective, dst, src []T, count int) call {
	return call{
		signature: signature{collective: what, typ: kernel.TypeOf[T](), count: count},
		dst:       tagwire.Bytes(dst), src: tagwire.Bytes(src),
	}
}

// checkBlock checks that whole is as long as n blocks, and that block is either the one
// at index or apart from them all.
func checkBlock(typ kernel.Type, wholeName string, whole []byte, blockName string, block []byte, index, n int) error {
	switch size := typ.Size(); {
	case len(whole) != n*len(block):
		return fmt.Errorf("%s has a length of %d, and must have %d to go with a %s of %d",
			wholeName, len(whole)/size, n*len(block)/size, blockName, len(block)/size)
	case overlap(whole, block) && &whole[index*len(block)] != &block[0]:
		return errors.New("dst and src overlap, but not in this rank's own place")
	}
	return nil
}
