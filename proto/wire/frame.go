package wire

import (
	"fmt"

	"github.com/tagwire/tagwire/hwio"
)

// The kinds of frame, for hwio.Header.Kind, each with the header fields that it
// uses. Integers in a payload are little-endian. The values are part of the
// wire protocol.
const (
	// KindEager is a whole message.
	//	Code: space  A: tag  Aux: length of meta  payload: meta, data
	KindEager = 1
	// KindRTS announces a message. See [RTS].
	KindRTS = 2
	// KindRTR asks for part of an announced message. See [RTR].
	KindRTR = 3
	// KindData carries bytes of a part.
	//	A: transfer  Aux: part  B: offset in the part  payload: the bytes
	KindData = 4
	// KindATP says that bytes of a part have landed.
	//	A: transfer  Aux: part  B: how many
	KindATP = 5
	// KindATS says that the receiver has finished with a message. See [Outcome].
	KindATS = 6
	// KindWithdraw says that the sender has given up a message. See [Outcome].
	KindWithdraw = 7
	// KindFlush asks for a KindFlushed once this lane's earlier data has landed.
	//	A: the number of flushes on this lane so far
	KindFlush = 8
	// KindFlushed answers every flush up to a number.
	//	A: that number
	KindFlushed = 9
	// KindCredit lets the peer send eager messages.
	//	Code: space  A: all the credit granted so far
	KindCredit = 10
	// KindStarved says that a message waits for credit.
	//	Code: space  A: the total grant that would let it go
	KindStarved = 11
	// KindWant asks a starved sender to announce what it has queued.
	//	Code: space
	KindWant = 12
	// KindReturn gives back credit that an idle sender will not use.
	//	Code: space  A: how much
	KindReturn = 13
	// KindPing asks a quiet lane for a KindPong.
	KindPing = 14
	// KindPong answers a KindPing.
	KindPong = 15
	// KindFin follows the sender's last tagged message.
	KindFin = 16
	// KindClosing says that the sender has begun to close, and takes no more messages.
	//	A: the last of the peer's calls that it runs
	KindClosing = 17
	// KindBye is the last frame that matters: the sender has finished everything.
	KindBye = 18
	// KindAbort ends the endpoint as a failure. See [Abort].
	KindAbort = 19
	// KindDrain asks the peer to start no more tagged sends, and so for a KindFin.
	KindDrain = 20
	// KindAccepted tells a dialler that the listener's program has accepted it.
	KindAccepted = 21
	// KindRaise raises the limit on the peer's announcements.
	//	Code: space  A: by how much weight
	KindRaise = 22
	// KindLower gives back what KindRaise granted.
	//	Code: space  A: how much weight
	KindLower = 23
	// KindUnshare asks the peer to close a device's buffer that an RTS named.
	//	A: the buffer
	KindUnshare = 24
	// KindUnshared answers the oldest KindUnshare, once that is done.
	//	A: the buffer
	KindUnshared = 25
)

// The bits of hwio.Header.Flags.
const (
	// FlagFramed, on an eager message or an RTS, says that meta lists frame lengths.
	FlagFramed = 1 << iota
	// FlagLoan, on an RTS, says that the offer is a loan's ticket.
	FlagLoan
	// FlagConfirm, on an RTR, says that an ATS will follow the last ATP.
	FlagConfirm
	// FlagCounted, on data, says that no ATP follows: the frame counts itself.
	FlagCounted
	// FlagMapped, beside FlagLoan, says that the loan is read through a mapping.
	FlagMapped
	// FlagDevice, beside FlagLoan, says that the payload is in a device's buffer.
	FlagDevice
	// FlagEarly, on data, says that it was sent before the RTR. On an RTR, it says that
	// all such data lands.
	FlagEarly
)

// Space is a separate order of messages, with its own matching and credit, so
// that a backlog in one never holds up another.
type Space uint16

// The spaces.
const (
	Tags Space = iota
	Requests
	Replies

	Spaces = 3 // how many there are
)

// SpaceOf returns the space that h names.
func SpaceOf(h hwio.Header) (Space, error) {
	if h.Code >= Spaces {
		return 0, Violation("frame of kind %d names space %d", h.Kind, h.Code)
	}
	return Space(h.Code), nil
}

const (
	// MaxEager is the largest eager payload, in bytes. Lane 0's MaxPayload may
	// lower it.
	MaxEager = 64 << 10
	// MaxLanes bounds the lanes of an endpoint.
	MaxLanes = 8
)

// Violation returns an error that matches hwio.ErrProtocol.
func Violation(format string, args ...any) error {
	return fmt.Errorf("%w: %s", hwio.ErrProtocol, fmt.Sprintf(format, args...))
}
