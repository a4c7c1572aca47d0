package endpoint

import "github.com/tagwire/tagwire/hwio"

// HoldTurn keeps e from reading anything until release is called. Meanwhile post
// sends any frame, and reports whether there was room for it.
func HoldTurn(e *Endpoint) (post func(hwio.Frame) bool, release func()) {
	held, released := make(chan struct{}), make(chan struct{})
	go e.ask(func() {
		close(held)
		<-released
	})
	<-held
	return func(f hwio.Frame) bool { return e.routes.Lanes[0].TryPost(f.Header, f.Payload) }, func() { close(released) }
}
