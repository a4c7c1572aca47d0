package endpoint

import (
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
)

// HoldTurn keeps e from reading anything until release is called. Meanwhile post
// sends any frame, and reports whether there was room for it.
func HoldTurn(e *Endpoint) (post func(hwio.Frame) bool, release func()) {
	b := blocker{make(chan struct{}), make(chan struct{})}
	go e.ref.Tell(&lane.Sent{Sender: b})
	<-b.held
	post = func(f hwio.Frame) bool {
		defer e.ref.CQ().RunDeferred()
		return e.routes.Lanes[0].TryPost(f.Header, f.Payload)
	}
	return post, func() { close(b.released) }
}

// blocker is the sender of a packet, which keeps the turn in which it gets that back.
type blocker struct{ held, released chan struct{} }

func (b blocker) Returned(bool) {
	close(b.held)
	<-b.released
}
