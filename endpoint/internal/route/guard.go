package route

import (
	"fmt"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/hwio"
)

// A plug-in is called in the middle of operations, on whichever goroutine has come
// by, and again while its endpoint winds down. Supervision could not finish what a
// panic had cut short there. So the panic becomes the call's error, which every
// caller handles, and the endpoint then hears that it has crashed.

// Guard calls f, which calls a plug-in. It is safe from any goroutine that holds no
// lock that an actor takes.
func (r *Routes) Guard(f func() error) (err error) {
	defer r.contain(&err)
	return f()
}

// contain is deferred around a call of a plug-in. Err may be nil.
func (r *Routes) contain(err *error) {
	if reason := recover(); reason != nil {
		crash := actors.NewCrashed(reason)
		if err != nil {
			*err = fmt.Errorf("%w: %w", hwio.ErrPeerLost, crash.Err)
		}
		r.endpoint.Tell(crash)
	}
}
