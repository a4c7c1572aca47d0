package endpoint

import (
	"sync/atomic"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/internal/backoff"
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
)

// The steps of an exchange.
const (
	stepReleased uint32 = 1 << iota
	stepSent
	stepSentAgain // so it has more to send than answers, and the next exchanges must not hold those up
	stepsDone     = stepReleased | stepSent
)

// exchange follows an Inbox's reader from one message to the next.
type exchange struct {
	steps  atomic.Uint32 // that it has taken, since the latest message was pushed
	answer actors.Answer

	// The matcher's lock guards the rest.
	from   *Endpoint // of that message, if it began an exchange
	pauses backoff.Skipper
}

func (x *exchange) isOpen() bool { return x.from != nil }

// beginExchange comes before a message of that size is pushed, and reports whether it begins one.
func (s *inboxSink) beginExchange(from *match.Peer, size int) bool {
	x := &s.exchange
	wasOpen := x.isOpen()
	s.endExchange(x.steps.Load() == stepsDone)
	if !s.selfFed && !x.pauses.Skip() && len(s.ch) == 0 && x.answer.Expect(size, !from.ReadsInPlace()) {
		x.from = endpointOf(from)
		x.steps.Store(0)
		x.from.exchange.Store(s)
	} else if wasOpen {
		s.group.Fed() // the reader polls no more, so the channel poller must
	}
	return x.isOpen()
}

// endExchange gives the verdict on the guess, if there is one.
func (s *inboxSink) endExchange(right bool) {
	x := &s.exchange
	if !x.isOpen() {
		return
	}
	if right {
		x.pauses.Succeeded(trustedRun)
	} else {
		x.steps.Store(stepsDone)
		x.pauses.Failed(maxExchangePause)
	}
	x.from.exchange.CompareAndSwap(s, nil)
	x.from = nil
}

// step notes a step of the reader's, and after the last one polls for the next message. The
// caller holds no lock and no turn.
func (s *inboxSink) step(step uint32) {
	switch before := s.exchange.steps.Or(step); {
	case before == 0: // the first
		s.exchange.answer.Taken()
	case before&step == stepSent:
		s.exchange.steps.Or(stepSentAgain)
	case before&step != 0 || (before|step)&stepsDone != stepsDone: // a late step
	case len(s.ch) > 0: // the steps were late ones, of an earlier message
		s.group.Fed()
	case !s.group.AwaitAnswer(&s.exchange.answer, func() bool { return len(s.ch) > 0 }):
		s.matcher.Lock()
		s.endExchange(false)
		s.matcher.Unlock()
	}
}

// noteSent follows a tagged send that has finished at once.
func (e *Endpoint) noteSent() {
	if s := e.exchange.Load(); s != nil {
		s.step(stepSent)
	}
}

// noteSentLate follows one that has had to wait. If its answer is in, that exchange is over.
func (e *Endpoint) noteSentLate() {
	if s := e.exchange.Load(); s != nil && len(s.ch) == 0 {
		s.step(stepSent)
	}
}
