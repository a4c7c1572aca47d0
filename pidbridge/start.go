package pidbridge

import (
	"context"
	"errors"

	"github.com/tagwire/tagwire"
)

// ErrBusy means that a window of operations is running. There is room for one more
// by the time that the actor gets a [Result].
var ErrBusy = errors.New("pidbridge: the window is full")

// Result is the outcome of an operation, which has given back its buffers. The
// actor gets it as a pointer.
type Result[T any] struct {
	Key   uint64 // as given to Start
	Value T
	Err   error
}

// Start calls begin at once, and sends the actor a [Result] with that key when the
// future that begin returns has resolved. Begin gets a context that ends with the
// bridge. If Start returns an error, it has not called begin.
func Start[T any](b *Bridge, key uint64, begin func(context.Context) tagwire.Future[T]) error {
	if err := b.enter(); err != nil {
		return err
	}
	if !b.reserve(1) {
		b.leave()
		return ErrBusy
	}
	begun := false
	defer func() {
		if !begun { // begin has panicked, and the actor may be restarted
			b.reserve(-1)
			b.leave()
		}
	}()
	f := begin(b.ctx)
	begun = true

	go func() {
		defer b.leave()
		stop := context.AfterFunc(b.ctx, f.Cancel) // in case begin used another context
		value, err := f.Wait()
		stop()
		b.reserve(-1)
		b.send(&Result[T]{key, value, err})
	}()
	return nil
}

// reserve changes the count of operations by n, if the window allows.
func (b *Bridge) reserve(n int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.started+n > b.window {
		return false
	}
	b.started += n
	return true
}
