package lane

import (
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/fifo"
)

// Packet is a frame that waits its turn on a lane. The lane borrows it, and its
// payload, until it has left or has been revoked.
type Packet struct {
	hwio.Frame
	// Sender, if not nil, gets the packet back.
	Sender Sender

	// The lane owns these.
	Queued fifo.Link[*Packet]
	Own    bool // it is the lane's own, so Sender runs under the lane's turn
}

// Sender is the owner of a [Packet].
type Sender interface {
	// Returned runs once, under the host's turn. Sent says that the frame has
	// left the process; otherwise it will never be delivered.
	Returned(sent bool)
}

// Post queues p behind earlier packets. It leaves before the turn is given up,
// if there is room, together with whatever else has been posted by then.
func (l *Lane) Post(p *Packet) {
	if l.direct {
		l.enqueue(p)
	} else {
		l.ref.Tell((*posting)(p))
	}
}

// Revoke returns p unsent if it has not left. If it has, the lane posts
// otherwise, which may be nil. The host must not reuse p afterwards.
func (l *Lane) Revoke(p, otherwise *Packet) {
	if l.direct {
		l.revoke(p, otherwise)
	} else {
		l.ref.Tell(revocation{p, otherwise})
	}
}

// MayHold reports whether the lane could still be using p, which was posted and has no Sender.
func (l *Lane) MayHold(p *Packet) bool { return !l.direct || l.out.queue.Has(&p.Queued) }

// The messages that stand in for calls when the lane and its host have
// different turns.
type (
	posting    Packet
	revocation struct{ packet, otherwise *Packet }
)

// The messages that give a packet back to a host on another CQ.
type (
	// Sent is one that has left the process.
	Sent Packet
	// Unsent is one that never will.
	Unsent Packet
)

func (l *Lane) revoke(p, otherwise *Packet) {
	if l.unqueue(p) {
		l.giveBack(p, false)
	} else if otherwise != nil {
		l.enqueue(otherwise)
	}
}

// giveBack returns a packet that is no longer queued to its owner.
func (l *Lane) giveBack(p *Packet, sent bool) {
	switch {
	case p.Sender == nil:
	case l.direct || p.Own:
		p.Sender.Returned(sent)
	case sent:
		l.HostRef.Tell((*Sent)(p))
	default:
		l.HostRef.Tell((*Unsent)(p))
	}
}
