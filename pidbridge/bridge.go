// Package pidbridge lets a Proto.Actor actor use tagwire without blocking in
// Receive. A [Bridge] sends it matching messages, as [Delivery], and the results of
// futures, as [Result].
//
//	switch m := ctx.Message().(type) {
//	case *actor.Started:
//		a.bridge, a.err = pidbridge.New(ctx.ActorSystem(), ctx.Self(), 64)
//		a.err = a.bridge.Forward(a.ep, tagwire.Any())
//	case *pidbridge.Delivery:
//		a.serial++
//		a.pending[a.serial] = m
//		a.err = pidbridge.Start(a.bridge, a.serial, func(ctx context.Context) tagwire.Future[tagwire.Info] {
//			return a.ep.SendAsync(ctx, m.Tag, a.answer(m.Data))
//		})
//	case *pidbridge.Result[tagwire.Info]: // m.Value, m.Err
//		a.pending[m.Key].Release()
//		delete(a.pending, m.Key)
//	case *pidbridge.Ended: // m.Err is nil after a clean end
//	}
//
// An actor's mailbox has no bound, so the bridge has one: its window. When the
// actor falls that far behind, messages stay with tagwire, whose senders then
// wait, and [Start] refuses more work. The actor above is never refused, since it
// keeps each request's place until the reply has gone.
package pidbridge

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/asynkron/protoactor-go/actor"
)

// MaxWindow is the largest window. It is well under the number of pending sends at
// which an asynchronous one would block.
const MaxWindow = 16384

// ErrClosed means that the bridge was closed, or its actor has stopped.
var ErrClosed = errors.New("pidbridge: closed")

// Bridge connects tagwire to one actor. Every method is safe from any goroutine,
// and none blocks.
type Bridge struct {
	// These never change.
	system *actor.ActorSystem
	pid    *actor.PID
	window int
	ctx    context.Context // ends with the bridge
	cancel context.CancelFunc
	done   chan struct{}

	mu      sync.Mutex
	tasks   int  // goroutines, and the watcher
	started int  // operations; at most window
	orphan  bool // the actor has stopped
}

// New returns a bridge to pid, with a window from 1 to MaxWindow. It closes when
// the actor stops, but outlasts a restart.
func New(system *actor.ActorSystem, pid *actor.PID, window int) (*Bridge, error) {
	switch {
	case system == nil || pid == nil:
		return nil, errors.New("pidbridge: a bridge needs an actor system and a PID")
	case window < 1 || window > MaxWindow:
		return nil, fmt.Errorf("pidbridge: got a window of %d, want 1 to %d", window, MaxWindow)
	}
	b := &Bridge{system: system, pid: pid, window: window, done: make(chan struct{}), tasks: 1}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	watcher := system.Root.Spawn(actor.PropsFromFunc(b.watch))
	context.AfterFunc(b.ctx, func() { system.Root.Stop(watcher) })
	return b, nil
}

// watch is the actor that closes the bridge when the user's has stopped.
func (b *Bridge) watch(ctx actor.Context) {
	switch ctx.Message().(type) {
	case *actor.Started:
		ctx.Watch(b.pid)
	case *actor.Terminated:
		b.mu.Lock()
		b.orphan = true
		b.mu.Unlock()
		b.Close()
	case *actor.Stopped:
		if !b.orphaned() {
			ctx.Unwatch(b.pid)
		}
		b.leave()
	}
}

// Close ends the forwarding, and cancels the operations that are running. An actor
// that is still alive gets each [Ended] and each [Result].
func (b *Bridge) Close() { b.cancel() }

// Done returns a channel that is closed once the bridge has closed, has sent its
// last message, and has no operation that borrows a buffer.
func (b *Bridge) Done() <-chan struct{} { return b.done }

func (b *Bridge) orphaned() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.orphan
}

// send spares an actor that has stopped, where each message would be a dead letter.
func (b *Bridge) send(message any) {
	if !b.orphaned() {
		b.system.Root.Send(b.pid, message)
	}
}

// enter counts a task, unless the bridge has closed.
func (b *Bridge) enter() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() != nil || b.tasks == 0 {
		return ErrClosed
	}
	b.tasks++
	return nil
}

func (b *Bridge) leave() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.tasks--; b.tasks == 0 {
		close(b.done)
	}
}
