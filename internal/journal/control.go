package journal

import (
	"slices"

	"github.com/tagwire/tagwire/hwio"
)

// Command is what a manager asks of a journal, through its lane.
type Command interface{ command() }

type (
	// Resume gives the journal a new carrier, in place of any other.
	Resume struct {
		Carrier    hwio.Conn
		Generation uint64
	}
	// Cut has it give up the carrier of that generation, if it still has it.
	Cut struct {
		Generation uint64
		Cause      error
	}
	// AnnounceCut has it tell the dialler that another lane needs a new carrier.
	AnnounceCut struct{ Lane int }
	// OpenTunnel has it carry another lane too. It answers with [TunnelOpened].
	OpenTunnel struct{ Lane int }
	// Probe has it ask the peer for a sign of life. It answers with [Probed].
	Probe struct{}
	// Unwatch says that probes have ended, until it reports [Active].
	Unwatch struct{}
	// Drain has it report [Drained] once the peer has all that was sent until now.
	Drain struct{}
	// Greet has it tell the peer that this side's endpoint runs. That reports [Greeted].
	Greet struct{}
	// Leave has it say, ahead of the lane's frames, what Close says only if there is room.
	Leave struct{}
)

func (Resume) command()      {}
func (Cut) command()         {}
func (AnnounceCut) command() {}
func (OpenTunnel) command()  {}
func (Probe) command()       {}
func (Unwatch) command()     {}
func (Drain) command()       {}
func (Greet) command()       {}
func (Leave) command()       {}

// Manage makes a new journal one of an endpoint's lanes, whose manager will bring it
// other carriers. Report runs under the lane's turn.
func (j *Journal) Manage(lane, lanes, maxPayload int, report func(Event)) {
	j.lane, j.lanes, j.caps.MaxPayload, j.report = lane, lanes, maxPayload, report
	j.watch.on = lanes == 1 // a lone lane is never probed
	j.custody = newCustody(j.carrier)
}

// Do carries out a command, also after Close.
func (j *Journal) Do(c Command) {
	switch c := c.(type) {
	case Resume:
		j.resume(c.Carrier, c.Generation)
	case Cut:
		if j.generation == c.Generation {
			j.Silent(c.Cause)
		}
	case AnnounceCut:
		j.announceCut(c.Lane)
	case OpenTunnel:
		opened := TunnelOpened{Lane: c.Lane, HostEnded: j.err != nil}
		if m := j.share(); m != nil {
			opened.Tunnel = m.open(c.Lane)
		}
		j.report(opened)
	case Probe:
		j.probe()
	case Unwatch:
		if j.watch.on = false; j.unsettled() {
			j.noteActivity()
		}
	case Drain:
		j.drain()
	case Greet:
		j.queue(hwio.Frame{Header: hwio.Header{Kind: kindGreeting}})
		j.push()
	case Leave:
		j.queue(hwio.Frame{Header: hwio.Header{Kind: kindClosed}})
		j.out.left = true
		j.push()
	}
}

// announceCut keeps one announcement waiting for each lane, however often a dialler
// that reads nothing has it cut.
func (j *Journal) announceCut(lane int) {
	h := hwio.Header{Kind: kindCut, Code: uint16(lane)}
	if !slices.ContainsFunc(j.out.due[j.out.next:], func(f hwio.Frame) bool { return f.Header == h }) {
		j.queue(hwio.Frame{Header: h})
	}
}
