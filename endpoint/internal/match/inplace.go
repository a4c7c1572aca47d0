package match

import (
	"sync/atomic"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/internal/backoff"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto/wire"
)

const (
	// ringSpins is how many loads a blocking receive spends on the ring, under the
	// turn, before it is posted: about a round trip between distant cores.
	ringSpins = 2000
	// SettleAfter is how much credit such receives use before the window hears of it.
	SettleAfter = wire.InitialCredit / 4
	// After pollAfter of work in place the CQ is polled, which serves its other lanes however
	// long this one keeps winning. A message counts as its credit, up to maxMessageWork: a
	// poll queues the ring's next message, which is then copied twice.
	pollAfter      = SettleAfter
	maxMessageWork = 4 << 10
	batchWork      = pollAfter / 8
	probeWork      = pollAfter / 64
	// passWork is added for a message that passes a large one, which only polls move. Each then
	// has about half of the receiver's time.
	passWork = pollAfter / 32
	// A look at an empty ring costs a cache miss, and the peer another when it writes there.
	// So after looks that took nothing, up to maxLookPause receives are posted at once, if
	// the lane has sent any frame meanwhile and they would not spin.
	maxLookPause = 15
)

// inPlace is the state of the receives that read a peer's ring themselves.
type inPlace struct {
	usable atomic.Bool // lane 0 can peek, the peer has spoken, and this side has not closed
	cq     *actors.CQ  // the endpoint's; set before usable

	// The endpoint's turn owns the rest.
	lane      *lane.Lane
	stopped   bool
	reading   bool            // the poll is that of a receive, whose successor will go on reading
	unsettled int             // the credit of their messages that the window has yet to hear of
	unpolled  int             // work; see pollAfter
	looks     backoff.Skipper // see maxLookPause
	sent      uint64          // the lane's frames, at the last look that was vain or in doubt
	taken     Traffic
}

func (r *inPlace) stop() { r.stopped, r.lane = true, nil }

// skipsLook reports whether a receive probably awaits an answer that cannot have come.
func (r *inPlace) skipsLook(spin bool) bool {
	if r.stopped || spin && r.cq.Solo() {
		return false
	}
	before := r.sent
	r.sent = r.lane.FramesSent()
	return r.sent != before && r.looks.Skip()
}

// noteLook follows a receive's look at the queue and the ring.
func (r *inPlace) noteLook(took bool) {
	switch {
	case took:
		r.looks = backoff.Skipper{}
		r.cq.Took()
	case !r.stopped:
		r.looks.Failed(maxLookPause)
		r.sent = r.lane.FramesSent()
	}
}

// skip consumes the message at the head of the ring, of size bytes.
func (r *inPlace) skip(size int) (credit int) {
	r.lane.SkipMessage(size)
	r.taken.Add(size)
	credit = wire.CreditFor(size)
	r.unsettled += credit
	return credit
}

// pollDue counts work, and reports whether the caller must see to a poll.
func (r *inPlace) pollDue(work int) bool {
	if r.unpolled += work; r.unpolled < pollAfter {
		return false
	}
	r.unpolled = 0
	return true
}

// pollIfDue keeps the CQ polled by receives that never wait. It needs the turn, and not the lock.
func (r *inPlace) pollIfDue() {
	if r.pollDue(0) {
		r.reading = true
		r.cq.Poll()
		r.reading = false
	}
}

// ReadInPlace lets receives read l, which can peek. Like StopReadingInPlace and
// TakenInPlace, it belongs to the turn.
func (p *Peer) ReadInPlace(l *lane.Lane) {
	p.inPlace.cq, p.inPlace.lane = p.Ref.CQ(), l
	p.inPlace.usable.Store(true)
}

// ReadsInPlace reports, to any goroutine, whether receives can.
func (p *Peer) ReadsInPlace() bool { return p.inPlace.usable.Load() }

// StopReadingInPlace leaves every further message to Deliver.
func (p *Peer) StopReadingInPlace() { p.inPlace.stopped = true }

// TakenInPlace counts the messages that Deliver has not seen.
func (p *Peer) TakenInPlace() Traffic { return p.inPlace.taken }
