package actors

import (
	"context"
	"slices"
	"sync"

	"github.com/tagwire/tagwire/internal/fifo"
)

// Watcher cancels operations when their contexts end. Consecutive operations
// with one context share a registration, so most cost no allocation. The zero
// Watcher is ready, for any goroutine.
type Watcher struct {
	mu       sync.Mutex      // guards the watches and their links too
	latest   *watch          // stays registered while empty, if it is shared
	lastDone <-chan struct{} // of the latest operation's context
}

// watch is the operations that wait on one context.
type watch struct {
	watcher *Watcher
	done    <-chan struct{}
	stop    func() bool
	// shared says that operations in a row have had the context. One that is made for each
	// would start a goroutine when the program cancels it, were it still registered.
	shared bool
	links  fifo.Queue[*signal]
}

type watchLink struct {
	watch  *watch // the operation's owner may read it without the lock
	queued fifo.Link[*signal]
}

func (w *Watcher) add(ctx context.Context, done <-chan struct{}, link *watchLink, s *signal) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.latest == nil || w.latest.done != done {
		w.dropLatest()
		fresh := &watch{watcher: w, done: done}
		fresh.stop = context.AfterFunc(ctx, func() { fresh.fire(ctx.Err()) })
		w.latest = fresh
	}
	w.latest.shared, w.lastDone = done == w.lastDone, done
	link.watch, link.queued.Item = w.latest, s
	w.latest.links.Push(&link.queued)
}

// Release lets go of the context that was kept for the next operation.
func (w *Watcher) Release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dropLatest()
}

func (w *Watcher) dropLatest() {
	if w.latest != nil && w.latest.links.Len() == 0 {
		w.latest.stop()
	}
	w.latest = nil
}

func (l *watchLink) remove() {
	watch := l.watch
	watch.watcher.mu.Lock()
	defer watch.watcher.mu.Unlock()
	watch.links.Remove(&l.queued)
	*l = watchLink{}
	switch {
	case watch.links.Len() > 0:
	case watch != watch.watcher.latest:
		watch.stop()
	case !watch.shared:
		watch.watcher.dropLatest()
	}
}

// fire cancels the newest first, so that no send goes out merely because the
// one ahead of it was cancelled.
func (w *watch) fire(cause error) {
	w.watcher.mu.Lock()
	if w.watcher.latest == w {
		w.watcher.latest = nil
	}
	signals := w.links.Items()
	w.watcher.mu.Unlock()

	for _, s := range slices.Backward(signals) {
		s.cancel(cause)
	}
}
