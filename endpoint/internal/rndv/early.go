package rndv

import (
	"github.com/tagwire/tagwire/internal/backoff"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto/wire"
)

// Between two large messages, the connection would stand idle for the round trip of an RTR.
// So the sender starts to put the next one early, and pauses after its first bytes:
//
//   - If its receive was waiting, they land. The RTR says so, and the put goes on.
//   - If not, the receiver drops them, and the RTR starts a new put.
//
// The receiver never keeps early data, and the put cannot commit before the RTR.
const (
	// earlyBytes outlasts that round trip, even if it takes system calls or wakes the peer.
	earlyBytes = 128 << 10
	// minEarlyFrame is the least MaxPayload of a transport that has early data.
	minEarlyFrame = 64 << 10
	// After early data was dropped, some sends go without. Their number doubles while
	// that goes on, up to maxEarlyPause.
	maxEarlyPause = 64
)

// earlyPuts is the sender's state. The receiver has none but its lanes'.
type earlyPuts struct {
	send   *Send // whose early put awaits its RTR; at most one does
	pauses backoff.Skipper
}

// worthEarly reports whether a message is large enough for early data.
func worthEarly(size int) bool { return size > wire.MaxEager }

// putEarly starts the put of s, which may be nil, if it is unmatched and the put is a plain
// one. On a transport of small frames, such as datagrams, data that is dropped would cost too much.
func (e *Engine) putEarly(s *Send) {
	if s == nil || !s.plain || s.Matched() || s.ending || e.early.send != nil || e.ended != nil || e.Host.Aborting() {
		return
	}
	if e.early.pauses.Skip() {
		return
	}
	size := s.source.Len()
	e.early.send = s
	s.startPut(&wire.RTR{Len: size}, min(earlyBytes, size-1))
}

// resumeEarly deals with the early put of s, if it has one, and reports whether that answers rtr.
func (s *Send) resumeEarly(rtr *wire.RTR) bool {
	early := &s.engine.early
	if early.send != s {
		return false
	}
	early.send = nil
	if rtr.Early && rtr.Part == 0 && rtr.Len == s.source.Len() && len(s.active) > 0 && !s.active[0].void {
		early.pauses.Succeeded(1)
		lane.ResumePut(s.active[0].TransferHandle)
		return true
	}
	early.pauses.Failed(maxEarlyPause)
	s.dropPuts()
	return false
}

// passEarlyOn follows the end of s. The send after it is likely to be asked for next.
func (s *Send) passEarlyOn() {
	e := s.engine
	if e.early.send == s {
		e.early.send = nil
	}
	e.putEarly(e.sends[s.id+1])
}
