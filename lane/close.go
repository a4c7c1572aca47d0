package lane

import (
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/link"
)

// A closing lane reads what has arrived, within these bounds, against a peer that
// never stops. Both are ample for all that a ring or a socket can hold.
const (
	maxDrainPolls = 4096
	maxDrainBytes = 64 << 20 // with forwardOverhead for each frame
)

func (l *lane) Close() { l.ref.Tell(closeLane{}) }

func (l *lane) Cut() { l.Run(l.cut) }

type closeLane struct{}

func (l *lane) close() {
	if l.closed {
		return
	}
	l.closed = true
	l.pulse.stop()
	limit := l.intake() + maxDrainBytes
	for i := 0; i < maxDrainPolls && l.intake() < limit && l.conn != nil && !l.broken; i++ {
		if moved, err := l.conn.Poll((*laneActor)(l)); !moved || err != nil {
			break
		}
	}
	l.stop()
}

// intake weighs all that the lane has received.
func (l *lane) intake() uint64 {
	return l.counters.BytesReceived + l.counters.FramesReceived*forwardOverhead
}

func (l *lane) stop() {
	if l.conn != nil && !l.connClosed {
		l.connClosed = true
		if err := l.conn.Close(); err != nil {
			l.Logger.Debug("closing a lane", "lane", l.index, "error", err)
		}
		if conn, ok := l.conn.(hwio.Lingerer); ok {
			l.cutLinger = conn.Linger(func() { l.Run(l.ref.Stop) })
		}
	}
	l.bell.Remove()
	l.returnWork()
	switch {
	case l.cutLinger == nil:
		l.ref.Stop()
	case l.broken:
		l.cut()
	}
}

func (l *lane) cut() {
	if l.cutLinger != nil {
		l.cutLinger()
	}
}

// returnWork gives back all that a closed lane holds.
func (l *lane) returnWork() {
	for _, g := range l.ops {
		g.inDevice = false
	}
	clear(l.ops)
	for l.legs.Len() > 0 {
		l.finish(l.legs.Front().Item, link.ErrLaneClosed)
	}
	for l.loans.Len() > 0 {
		l.loans.Pop().stop(link.ErrLaneClosed)
	}
	for l.out.queue.Len() > 0 {
		l.giveBack(l.out.queue.Pop(), false)
	}
}
