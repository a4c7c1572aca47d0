package endpoint

import (
	"sync"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto"
)

func (e *Endpoint) initRemoteMemory() {
	e.initiator.init(e)
	e.target.init(e)
	e.placer.ep = e
}

// onRemoteMemory handles a frame for remote memory.
func (e *Endpoint) onRemoteMemory(h hwio.Header, payload []byte) error {
	switch h.Kind {
	case proto.KindRequests:
		return e.target.onRequests(payload)
	case proto.KindPut:
		return e.target.onPut(h, payload)
	case proto.KindLease:
		return e.target.lessor.onLease(h, payload)
	case proto.KindResults:
		return e.initiator.onResults(h, payload)
	case proto.KindGot:
		return e.initiator.onGot(h, payload)
	case proto.KindLeased:
		return e.initiator.onLeased(h, payload)
	}
	e.initiator.leases.drop(h.A)
	return nil
}

// placer has a transport read large puts and gets straight into place.
type placer struct {
	ep    *Endpoint
	waste *[proto.MaxChunk]byte // takes a payload that nobody wants, during one poll
}

var wastes = sync.Pool{New: func() any { return new([proto.MaxChunk]byte) }}

// Place implements lane.Placer.
func (p *placer) Place(h hwio.Header, size int) []byte {
	var place []byte
	var ok bool
	switch e := p.ep; {
	case e.life.deaf:
	case h.Kind == proto.KindPut:
		place, ok = e.target.placePut(h, size)
	case h.Kind == proto.KindGot:
		place, ok = e.initiator.placeGot(h, size)
	}
	switch {
	case !ok:
		return nil
	case place == nil: // the frame must still arrive, to be counted
		p.waste = wastes.Get().(*[proto.MaxChunk]byte)
		return p.waste[:size]
	}
	return place
}

// Placed implements lane.Placer.
func (p *placer) Placed(h hwio.Header, _ int, whole bool) {
	e := p.ep
	if p.waste != nil {
		wastes.Put(p.waste)
		p.waste = nil
	}
	if h.Kind == proto.KindGot {
		if whole {
			e.initiator.gotPlaced()
		}
	} else if err := e.target.putPlaced(whole); err != nil {
		e.life.deaf = true
		e.lose(err)
	}
}
