package lane

import (
	"errors"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// The errors of a [Transfer] that did not fail on its own.
var (
	ErrAborted    = errors.New("transfer aborted")
	ErrLaneClosed = errors.New("lane closed")
)

// Transfer is one movement of bytes by the lanes: a put of one part, or a get.
// The lanes borrow all that it points to, until its Owner hears of its end.
type Transfer struct {
	ID     PartID
	Scheme proto.Scheme
	Source *Source       // a put's whole message; a get's destination
	Offset int           // of the part, in Source
	Keys   wire.Keys     // the peer's windows
	Shares []proto.Share // who carries what, by offset in Source; read only as it starts
	Lanes  []*Lane       // by Share.Lane

	// Registrations, by lane, cover Source. Without them, only staging buffers
	// are written one-sidedly.
	Registrations []hwio.Registration
	// Step, if not 0, bounds what a lane of a put writes one-sidedly before it
	// flushes. That is the most that it sends again if its device fails.
	Step int
	// Early, if not 0, is how much a put sends before [ResumePut], marked as early data. The
	// put has one share, which is longer than that, and goes in frames without staging.
	Early int
	// Fenced ends each stripe with its own ATP, with no flush.
	Fenced bool
	// Unannounced makes it RDMA alone, of which the peer is not told: there is no
	// ATP. Source then starts at offset Window in the peer's windows.
	Unannounced bool
	Window      int
	// Copier, if not nil, fills the staging buffers that would take a lane long. A get
	// into a device's memory needs one.
	Copier *Copier
	// Owner hears of its end.
	Owner Owner
}

// TransferHandle is a [Transfer] that is under way.
type TransferHandle interface {
	// Abort asks the lanes to stop soon. Its owner still hears of its end.
	Abort()
}

// Owner is the operation that a [Transfer] is part of.
type Owner interface {
	// Transferred runs once, under the host's turn. A nil error means that the
	// transfer committed, even if it was aborted too late to stop it.
	Transferred(f TransferHandle, err error)
}

// Done tells the host that the lanes have finished with a transfer.
type Done struct{ transfer *transfer }

// Handle tells the transfer's owner.
func (m Done) Handle() { m.transfer.Owner.Transferred(m.transfer, m.transfer.result) }
