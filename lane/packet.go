package lane

import "github.com/tagwire/tagwire/internal/link"

func (l *lane) Post(p *link.Packet) {
	if l.direct {
		l.enqueue(p)
	} else {
		l.ref.Tell((*posting)(p))
	}
}

func (l *lane) Revoke(p, otherwise *link.Packet) {
	if l.direct {
		l.revoke(p, otherwise)
	} else {
		l.ref.Tell(revocation{p, otherwise})
	}
}

// The messages that stand in for calls when the lane and its host have
// different turns.
type (
	posting    link.Packet
	revocation struct{ packet, otherwise *link.Packet }
	sentNote   link.Packet
	unsentNote link.Packet
)

func (n *sentNote) Open()   { n.Sender.Returned(true) }
func (n *unsentNote) Open() { n.Sender.Returned(false) }

func (l *lane) revoke(p, otherwise *link.Packet) {
	if l.unqueue(p) {
		l.giveBack(p, false)
	} else if otherwise != nil {
		l.enqueue(otherwise)
	}
}

// giveBack returns a packet that is no longer queued to its owner.
func (l *lane) giveBack(p *link.Packet, sent bool) {
	switch {
	case p.Sender == nil:
	case l.direct || p.Own:
		p.Sender.Returned(sent)
	case sent:
		l.HostRef.Tell((*sentNote)(p))
	default:
		l.HostRef.Tell((*unsentNote)(p))
	}
}
