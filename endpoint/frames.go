package endpoint

import (
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto/wire"
)

// Frame handles a frame from any lane.
func (a *endpointActor) Frame(h hwio.Header, payload []byte) (more bool) {
	e := (*Endpoint)(a)
	if e.closeState.violated {
		return true
	}
	var err error
	switch h.Kind {
	case wire.KindEager:
		more, err = e.onEager(h, payload)
	case wire.KindRTS, wire.KindRTR, wire.KindATP, wire.KindATS, wire.KindWithdraw, wire.KindUnshare, wire.KindUnshared:
		more, err = e.rendezvous.OnFrame(h, payload)
	default:
		more, err = true, e.onControl(h, payload)
	}
	if err != nil {
		e.violated(err)
	}
	if e.closeState.closing() {
		e.advanceClose()
	}
	return more
}

// Place implements lane.Host.
func (a *endpointActor) Place(h hwio.Header, size int) []byte {
	if a.closeState.violated {
		return nil
	}
	return a.remote.Place(h, size)
}

// Placed implements lane.Host.
func (a *endpointActor) Placed(h hwio.Header, whole bool) {
	if err := a.remote.Placed(h, whole); err != nil {
		(*Endpoint)(a).violated(err)
	}
}

// violated ends an endpoint whose peer has broken the protocol.
func (e *Endpoint) violated(err error) {
	e.closeState.violated = true
	e.lose(err)
}

// onEager handles a whole message, and reports whether the poll should go on.
func (e *Endpoint) onEager(h hwio.Header, payload []byte) (more bool, err error) {
	if h.Code >= wire.Spaces || len(payload) > wire.MaxEager {
		return false, wire.Violation("eager message of %d bytes in space %d", len(payload), h.Code)
	}
	e.counters.eagerReceived.Add(len(payload) - min(int(h.Aux), len(payload)))
	if wire.Space(h.Code) == wire.Replies {
		return true, e.calls.OnReply(h, payload)
	}
	return e.peers[h.Code].Deliver(h, payload)
}

func (e *Endpoint) onControl(h hwio.Header, payload []byte) error {
	switch h.Kind {
	case wire.KindCredit, wire.KindWant, wire.KindRaise, wire.KindStarved, wire.KindReturn, wire.KindLower:
		return e.onFlowControl(h)
	case wire.KindQuery, wire.KindCancel:
		return e.handlers.OnFrame(h)
	case wire.KindKnown:
		return e.onKnown(h)
	case wire.KindOpen, wire.KindOpened, wire.KindBytes, wire.KindWindow, wire.KindEnd, wire.KindNoStreams:
		return e.streams.OnFrame(h, payload)
	case wire.KindFin:
		e.onFin()
	case wire.KindClosing:
		e.onClosing(h.A)
	case wire.KindBye:
		return e.onBye()
	case wire.KindDrain:
		e.onDrain()
	case wire.KindAccepted:
		e.peerAccepted.Store(true)
	case wire.KindStreamsOnly:
		e.onStreamsOnly()
	case wire.KindAbort:
		return e.onAbort(h, payload)
	default:
		if wire.IsRemoteMemory(h.Kind) {
			return e.remote.OnFrame(h, payload)
		}
		return wire.Violation("unknown frame of kind %d", h.Kind)
	}
	return nil
}

// onFlowControl passes a frame about credit or announcements to the sending or the
// receiving side of its space.
func (e *Endpoint) onFlowControl(h hwio.Header) error {
	space, err := wire.SpaceOf(h)
	if err != nil {
		return err
	}
	switch h.Kind {
	case wire.KindCredit, wire.KindWant:
		return e.onCredit(&e.queues[space], h)
	case wire.KindRaise:
		return e.onRaise(&e.queues[space], h.A)
	case wire.KindLower:
		return e.peers[space].OnLower(h.A)
	}
	return e.peers[space].OnCredit(h)
}

// post queues a packet on the lane that keeps order. Once the endpoint has ended there is
// nobody to hear it, and nothing follows an abort.
func (e *Endpoint) post(p *lane.Packet) {
	if e.mayPost() {
		e.routes.Lanes[0].Post(p)
	}
}

func (e *Endpoint) postWithNext(p *lane.Packet) {
	if e.mayPost() {
		e.routes.Lanes[0].PostWithNext(p)
	}
}

func (e *Endpoint) mayPost() bool { return e.closeState.ended == nil && e.closeState.aborted == nil }

func (e *Endpoint) postFrame(f hwio.Frame) { e.post(&lane.Packet{Frame: f}) }

// postSignal posts a frame that is only a header.
func (e *Endpoint) postSignal(kind uint8, space wire.Space, value uint64) {
	e.postFrame(hwio.Frame{Header: hwio.Header{Kind: kind, Code: uint16(space), A: value}})
}
