package link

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
