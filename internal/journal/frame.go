package journal

import (
	"fmt"

	"github.com/tagwire/tagwire/hwio"
)

// The frames that journals exchange. They are not counted, kept or replayed.
const (
	// kindAck says how many of the lane's frames have arrived.
	//	A: that number  Flags: flagProbe
	kindAck = 64 + iota
	// kindTX and kindRX carry a token as their payload, and then a provider's if it
	// has custody of frames.
	kindTX
	kindRX
	// kindSwitch says whose frames follow on a shared connection.
	//	A: a tunnel's number, or 0 for the connection's own lane  Code: the tunnel's lane
	kindSwitch
	// kindCut says that the listener has given up another lane's carrier.
	//	Code: that lane
	kindCut
	// kindClosed says that the sender's endpoint has ended, so what follows is no cut.
	kindClosed
	// kindProvider names, as its payload, the provider whose tokens the sender can answer.
	kindProvider
	// kindGreeting says that the sender's endpoint runs. It comes at most once.
	kindGreeting

	reservedKinds = 16
)

// flagProbe, on an acknowledgement, asks for one in return.
const flagProbe = 1

func isOwn(kind uint8) bool { return kind-kindAck < reservedKinds }

// MaxPayload is the largest payload that TCP takes, and so that any carrier must.
const MaxPayload = 256 << 10

func violation(format string, args ...any) error {
	return fmt.Errorf("%w: %s", hwio.ErrProtocol, fmt.Sprintf(format, args...))
}
