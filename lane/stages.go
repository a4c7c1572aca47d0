package lane

import (
	"context"
	"log/slog"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// The stages of a put. Each is a message that carries one stripe. Copy goes to the
// copy lane, and the others to the stripe's own.
type (
	// reserve gets a staging buffer for the stripe's next fragment.
	reserve struct{ stripe *stripe }
	// Copy fills that buffer.
	Copy struct{ stripe *stripe }
	// Send moves the bytes in hand: by RDMA write if it can, or else in data frames.
	Send struct{ stripe *stripe }
	// Flush waits until the bytes that were sent are in the peer's memory.
	Flush struct{ stripe *stripe }
	// ATP tells the peer how many bytes have landed. The put commits when its
	// last ATP leaves, so a put that fails or is aborted never adds up.
	ATP struct{ stripe *stripe }
)

// stage is any of the stage messages.
type stage interface{ Undelivered() }

func (m reserve) Undelivered() { m.stripe.abandon() }

// Undelivered ends a stripe whose lane has stopped.
func (m Send) Undelivered() { m.stripe.abandon() }

// Undelivered ends a stripe whose lane has stopped.
func (m Flush) Undelivered() { m.stripe.abandon() }

// Undelivered ends a stripe whose lane has stopped.
func (m ATP) Undelivered() { m.stripe.abandon() }

func (g *stripe) abandon() { g.lane.finish(g, ErrLaneClosed) }

// pipelineDepth is how many fragments of a pipeline each lane has in flight.
const pipelineDepth = 2

// StartPut starts to send each share of a transfer, under the host's turn.
func StartPut(spec Transfer) TransferHandle {
	t, perShare := newTransfer(&spec), 1
	if t.Scheme == proto.Pipeline {
		perShare = pipelineDepth
	}
	if t.Copier != nil && t.needsCopier() {
		t.copyLane = t.Copier.address()
	}
	t.makeStripes(perShare)
	carriers := t.carriers()
	for i := range carriers {
		g := &carriers[i]
		if t.Scheme == proto.Staged || t.Scheme == proto.Pipeline {
			g.lane.ref.Tell(reserve{g})
		} else {
			g.takeUp(g.end - g.next)
			g.lane.ref.Tell(Send{g})
		}
	}
	return t
}

// takeUp makes the next n bytes the piece in hand.
func (g *stripe) takeUp(n int) {
	g.at, g.left = g.next, n
	g.next += max(n, g.stride)
	g.carried += n
}

// putBack leaves the last n bytes in hand for a later piece.
func (g *stripe) putBack(n int) {
	g.left -= n
	g.carried -= n
	g.next = g.at + g.left
}

func (l *Lane) reserve(g *stripe) {
	g.takeUp(min(g.end-g.next, proto.FragmentSize))
	switch {
	case !l.enter(g):
	case g.bounce != nil:
		l.copy(g)
	default:
		l.awaitBounce(g)
	}
}

// copy goes on from reserve, once the stripe has a staging buffer.
func (l *Lane) copy(g *stripe) {
	if g.copyLane == nil {
		g.fill()
		l.pass(g, Send{g})
		return
	}
	l.stripes.Remove(&g.rest)
	g.copyLane.Tell(Copy{g})
}

func (l *Lane) send(g *stripe) {
	stage := "Send"
	if g.early {
		stage = "Early" // its Send is logged if it is resumed
	}
	if !l.enterStage(g, stage) {
		return
	}
	if g.oneSided = l.write(g); !g.oneSided {
		l.sendFrames(g)
	}
}

func (l *Lane) sendFrames(g *stripe) {
	l.sending.Push(&g.queue)
	l.queueChunks()
	l.deferTransmit()
}

// sent goes on from Send, once nothing that follows on this lane can overtake
// the data. A fenced stripe has more pieces only if its write fell back to staging.
func (l *Lane) sent(g *stripe) {
	if g.Fenced && g.next >= g.end {
		l.pass(g, ATP{g})
	} else {
		l.pass(g, Flush{g})
	}
}

func (l *Lane) flush(g *stripe) {
	switch {
	case !l.enterStage(g, "Flush"):
	case g.oneSided:
		l.startOp(g, hwio.Op{Kind: hwio.OpFlush})
	default:
		l.askFlush(g)
	}
}

// stripeFlushed goes on from Flush: to the next piece, or to wait for the other stripes.
func (l *Lane) stripeFlushed(g *stripe) {
	switch {
	case g.next >= g.end || g.deviceErr != nil:
		l.finish(g, g.deviceErr)
	case g.bounce != nil:
		l.pass(g, reserve{g})
	default:
		g.takeUp(g.end - g.next)
		l.pass(g, Send{g})
	}
}

// needsATP reports whether ATPs follow once every stripe has finished.
func (t *transfer) needsATP() bool {
	return !t.Fenced && !t.Unannounced && t.Scheme != proto.Fragments && t.Scheme != proto.Get
}

// acknowledge sends the ATPs of a put whose stripes have all flushed: one on each
// lane, or for a pipeline one in all.
func (t *transfer) acknowledge() {
	t.flushed = true
	stripes := t.stripes
	if t.Scheme == proto.Pipeline {
		stripes = stripes[len(stripes)-1:]
	}
	t.open.Store(int32(len(stripes)))
	for i := range stripes {
		stripes[i].lane.ref.Tell(ATP{&stripes[i]})
	}
}

func (l *Lane) atp(g *stripe) {
	if !l.enterStage(g, "ATP") {
		return
	}
	h := hwio.Header{Kind: wire.KindATP, A: g.ID.Transfer, Aux: g.ID.Part, B: uint64(g.carried)}
	if g.oneSided && g.Fenced {
		l.startOp(g, hwio.Op{Kind: hwio.OpSignal, Header: h})
		return
	}
	g.control.Header = h
	l.enqueue(&g.control)
}

// dataSender and controlSender are a stripe as the sender of each of its packets.
type (
	dataSender    stripe
	controlSender stripe
)

func (s *dataSender) Returned(sent bool) {
	if g := (*stripe)(s); sent {
		g.lane.chunkGone(g)
		if g.Scheme == proto.Fragments && g.left == 0 {
			g.lane.finish(g, nil)
		}
	}
}

func (s *controlSender) Returned(sent bool) {
	if g := (*stripe)(s); sent && g.control.Header.Kind == wire.KindATP {
		g.lane.finish(g, nil)
	}
}

// trace logs a stage message, for a logger that wants debug records.
func (l *Lane) trace(stage string, g *stripe) {
	if !l.Logger.Enabled(context.Background(), slog.LevelDebug) {
		return
	}
	bytes := g.left
	switch {
	case g.early:
		bytes = g.Early
	case stage == "Flush" || stage == "ATP" || g.Early > 0:
		bytes = g.carried
	}
	l.Logger.Debug("stage", "stage", stage, "transfer", g.ID.Transfer, "part", g.ID.Part,
		"scheme", g.Scheme.String(), "lane", l.index, "bytes", bytes, "fenced", g.Fenced)
}
