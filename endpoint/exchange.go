package endpoint

import (
	"sync/atomic"

	"github.com/tagwire/tagwire/endpoint/internal/match"
)

// A client or server that reads an Inbox sends one message for each that it takes. If it
// parked on the channel in between, each message would wake a thread, which on a busy host
// costs more than all the rest. So once it has both released a message and sent one, it
// polls for the next for a moment, and then finds that in the channel.
//
// That is a guess about the program. When it is wrong, some messages go without.
const (
	// maxExchangePause bounds their number, which doubles with each wrong guess.
	maxExchangePause = 1024
	// trustedRun is how many right guesses in a row halve it. Fewer gain less than it
	// costs to stop the channel poller and start it again.
	trustedRun = 16
	// strandedPause is their number after the reader was counted on to poll, and left a
	// message of its own or of others to the watchdog. It makes up for that millisecond.
	strandedPause = 1 << 16
)

// The steps of an exchange.
const (
	stepReleased uint32 = 1 << iota
	stepSent
	stepsDone = stepReleased | stepSent
)

// exchange follows an Inbox's reader from one message to the next.
type exchange struct {
	steps atomic.Uint32 // that it has taken, since the latest message was pushed

	// The matcher's lock guards the rest.
	open        bool   // that message began an exchange
	rescues     uint32 // the group's, then
	skip, pause int    // messages
	run         int    // of right guesses
}

func (x *exchange) backOff() {
	x.pause = min(2*x.pause+1, maxExchangePause)
	x.skip, x.run = max(x.skip, x.pause), 0
}

// beginExchange comes before a message is pushed, and reports whether it begins one.
func (s *inboxSink) beginExchange(from *match.Peer) bool {
	x := &s.exchange
	wasOpen := x.open
	if wasOpen {
		s.endExchange()
	}
	switch x.open = false; {
	case s.selfFed:
	case x.skip > 0:
		x.skip--
	case len(s.ch) == 0 && from.ReadsInPlace():
		x.open, x.rescues = true, s.group.Rescues()
		x.steps.Store(0)
		endpointOf(from).exchange.Store(s)
	}
	if wasOpen && !x.open {
		s.group.Fed() // the reader polls no more, so the channel poller must
	}
	return x.open
}

// endExchange judges the guess, when the next message has come.
func (s *inboxSink) endExchange() {
	x := &s.exchange
	polled := x.steps.Load() == stepsDone
	if !polled {
		x.steps.Store(stepsDone)
	}
	switch {
	case x.rescues != s.group.Rescues() && (!polled || s.group.OthersSubscribe()):
		x.skip = strandedPause
	case !polled:
		x.backOff()
	default:
		if x.run++; x.run%trustedRun == 0 {
			x.pause /= 2
		}
	}
}

// step notes a step of the reader's, and after the last one polls for the next message. The
// caller holds no lock and no turn.
func (s *inboxSink) step(step uint32) {
	switch before := s.exchange.steps.Or(step); {
	case before|step != stepsDone || before == stepsDone:
	case len(s.ch) > 0: // the steps were late ones, of an earlier message
		s.group.Fed()
	case !s.group.AwaitAnswer(func() bool { return len(s.ch) > 0 }):
		s.matcher.Lock()
		s.exchange.backOff()
		s.matcher.Unlock()
	}
}

// noteSent follows a tagged send that has finished at once.
func (e *Endpoint) noteSent() {
	if e.exchange.Load() != nil {
		e.stepExchange()
	}
}

func (e *Endpoint) stepExchange() {
	if s := e.exchange.Swap(nil); s != nil {
		s.step(stepSent)
	}
}
