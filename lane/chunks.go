package lane

import (
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/scratch"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

const (
	// maxChunk bounds a data frame, and so how long a small frame waits behind one.
	// With its framing and an ATP it fits in four of the kernel's largest packets.
	// A full 256 KiB spills into a fifth, which costs an eighth of the bandwidth.
	maxChunk = 256<<10 - 384
	// Where a post is a system call, several transfers' chunks share that much. Each
	// counts chunkFraming more, and none is cut to less than minChunk to fit.
	chunkFraming = 64
	minChunk     = 16 << 10
	// Elsewhere a message is cut into at least leastChunks, down to minChunk, so that the
	// peer copies one out while the next is copied in.
	leastChunks = 8
	// turnBytes is how much a stripe sends before the next stripe on its lane has a turn.
	turnBytes = 1 << 20
	// Gathered pieces smaller than packBelow are packed into frames of packBytes.
	packBelow = 8 << 10
	packBytes = hwio.MinPayload
)

// queueChunks queues data frames while there is room, or until that sends a stripe
// on to its next stage.
func (l *Lane) queueChunks() (passed bool) {
	for !passed && l.sending.Len() > 0 {
		g := l.sending.Front().Item
		room := l.chunkRoom(g)
		if room == 0 {
			break
		}
		passed = l.queueChunk(g, min(room, l.caps.MaxPayload))
	}
	return passed
}

// chunkRoom returns how many bytes of g can join the queue now.
func (l *Lane) chunkRoom(g *stripe) int {
	o := &l.out
	room := maxChunk - o.chunked
	if o.chunked > 0 && (!l.caps.Syscalls || room <= min(g.left, minChunk) || o.queue.Has(&g.data.Queued)) {
		return 0
	}
	if !l.caps.Syscalls {
		return min(room, max(g.Source.Len()/leastChunks, minChunk))
	}
	return room
}

// chunkGone follows the departure or withdrawal of g's data frame.
func (l *Lane) chunkGone(g *stripe) { l.out.chunked -= len(g.data.Payload) + chunkFraming }

func (l *Lane) queueChunk(g *stripe, limit int) (passed bool) {
	var flags uint8
	switch {
	case g.early:
		flags, limit = wire.FlagEarly, min(limit, g.Early-g.at)
	case g.Scheme == proto.Fragments:
		flags = wire.FlagCounted
	}
	chunk := g.chunk(limit)
	g.data.Frame = hwio.Frame{
		Header:  hwio.Header{Kind: wire.KindData, Flags: flags, A: g.ID.Transfer, Aux: g.ID.Part, B: uint64(g.at - g.Offset)},
		Payload: chunk,
	}
	g.at, g.left = g.at+len(chunk), g.left-len(chunk)
	l.out.chunked += len(chunk) + chunkFraming
	l.ref.Copied(len(chunk))
	l.push(&g.data)

	paused := g.early && g.at == g.Early
	if l.out.turnSent += len(chunk); g.left > 0 && !paused && l.out.turnSent < turnBytes {
		return false
	}
	l.out.turnSent = 0
	l.sending.Remove(&g.queue)
	switch {
	case paused:
	case g.left > 0:
		l.sending.Push(&g.queue)
	case g.Scheme != proto.Fragments:
		l.sent(g)
		return true
	}
	return false
}

// chunk returns up to limit bytes from the front of the piece in hand.
func (g *stripe) chunk(limit int) []byte {
	n := min(g.left, limit)
	if g.bounce != nil {
		return g.staged[len(g.staged)-g.left:][:n]
	}
	chunk := g.Source.Contiguous(g.at, n)
	if len(chunk) == n || len(chunk) >= packBelow {
		return chunk
	}
	if g.packed == nil {
		g.packed = scratch.Get(min(g.left, packBytes))
	}
	chunk = g.packed.Bytes[:min(n, len(g.packed.Bytes))]
	_ = g.Source.CopyOut(chunk, g.at) // gathered memory is host memory, and cannot fail
	return chunk
}
