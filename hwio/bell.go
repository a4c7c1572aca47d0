package hwio

import "github.com/tagwire/tagwire/internal/completion"

// Bell brings a quiet [Conn] back to the attention of the queue that polls it. Only Ring
// is safe from any goroutine; the rest are for the connection's own methods.
//
//	Ring()                   have it polled, and wake the poller
//	Heat()                   have it polled
//	Watch(fd)                ring at each new input or hang-up of fd, on Linux
//	WatchOnce(fd, interest)  ring once, perhaps early, when fd is ready or has failed
//	Unwatch(fd)              forget fd, before it is closed
//	Fired()                  report whether a descriptor has rung since the last call
type Bell = completion.Bell

// Interest is a set of conditions to wait for.
type Interest = completion.Interest

// The conditions of an [Interest].
const (
	Readable = completion.Readable
	Writable = completion.Writable
)
