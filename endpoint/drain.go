package endpoint

import (
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto/wire"
)

// Drain asks the peer to start no more tagged sends, and returns at once. Those that
// it has started go on, and later ones fail with ErrRetry. This side's receives end as
// after the peer's CloseSend, once they have had the last message, and it can still send.
// So a loop that answers messages ends by itself, with none unanswered.
func (e *Endpoint) Drain() { e.ref.Tell(drain{}) }

type drain struct{}

func (e *Endpoint) drain() {
	if c := &e.closeState; !c.draining && !c.closing() {
		c.draining = true
		e.postSignal(wire.KindDrain, 0, 0)
	}
}

// peerDrains is the peer's request. It goes through the mailbox, behind the sends that were
// started while somebody else had the turn.
type peerDrains struct{}

func (e *Endpoint) onDrain() { e.ref.Tell(peerDrains{}) }

func (e *Endpoint) onPeerDrains() { e.endSends(e.retryError(hwio.ErrPeerClosed)) }
