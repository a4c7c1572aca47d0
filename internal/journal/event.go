package journal

import "github.com/tagwire/tagwire/hwio"

// Event is what a journal reports to its manager.
type Event interface{ event() }

// CarrierID names the carrier that an event is about, which the manager may have
// replaced by the time it hears.
type CarrierID struct {
	Lane       int
	Generation uint64
}

type (
	// Down says that the journal has given up its carrier.
	Down struct {
		CarrierID
		Cause error
	}
	// Up says that tokens have been exchanged on a new carrier.
	Up struct {
		CarrierID
		Delivered uint64 // frames that the peer has
		Replayed  int    // frames that follow them again
	}
	// Probed says what has happened since the last [Probe].
	Probed struct {
		CarrierID
		Heard    bool // something arrived
		Crawling bool // the link is slowly moving other bytes
		Settled  bool // the peer has acknowledged everything
	}
	// Active says that a journal that was not being probed has sent a frame.
	Active struct{}
	// TunnelOpened answers [OpenTunnel].
	TunnelOpened struct {
		Lane      int
		Tunnel    hwio.Conn // nil if the journal has no connection of its own
		HostEnded bool      // and never will
	}
	// TunnelAccepted hands over a tunnel that the peer has opened for a lane.
	TunnelAccepted struct {
		Lane   int
		Tunnel hwio.Conn
	}
	// PeerCut says that the peer has given up other lanes' carriers.
	PeerCut struct{ journal *Journal }
	// PeerClosed says that the peer's endpoint has ended.
	PeerClosed struct{}
	// Drained answers [Drain].
	Drained struct{}
	// Greeted says that the peer has had a [Greet].
	Greeted struct{}
)

func (Down) event()           {}
func (Up) event()             {}
func (Probed) event()         {}
func (Active) event()         {}
func (TunnelOpened) event()   {}
func (TunnelAccepted) event() {}
func (PeerCut) event()        {}
func (PeerClosed) event()     {}
func (Drained) event()        {}
func (Greeted) event()        {}

// TakeLanes returns a bit for each lane that the peer has named until now. No
// other PeerCut is reported before that, so a peer cannot fill a mailbox with them.
func (e PeerCut) TakeLanes() uint64 { return e.journal.cuts.Swap(0) }

// Undelivered closes the tunnel, for a manager that has gone.
func (e TunnelOpened) Undelivered() {
	if e.Tunnel != nil {
		_ = e.Tunnel.Close() // nothing was sent on it
	}
}

// Undelivered closes the tunnel, for a manager that has gone.
func (e TunnelAccepted) Undelivered() { _ = e.Tunnel.Close() }

func (j *Journal) carrierID() CarrierID { return CarrierID{j.lane, j.generation} }
