package actors

import (
	"fmt"
	"runtime/debug"

	"github.com/asynkron/protoactor-go/actor"
)

// Crashed is the first message that an actor gets after it has panicked. It
// must fail what it holds and stop: an actor is never restarted, because its
// peer's state could not be restarted with it.
type Crashed struct {
	Err   error
	Stack string
}

// NewCrashed describes a panic that the caller has just recovered.
func NewCrashed(reason any) *Crashed {
	return &Crashed{Err: fmt.Errorf("internal error: %v", reason), Stack: string(debug.Stack())}
}

// supervise is deferred around an actor's code. It suspends an actor that
// panics and escalates to its parent.
func (cq *CQ) supervise() {
	if reason := recover(); reason != nil {
		cq.running.escalate(reason)
	}
}

// Supervise is for the actor to defer in a method that others call directly. A
// panic there is then the actor's, not the caller's.
func (r *Ref) Supervise() {
	if reason := recover(); reason != nil {
		r.escalate(reason)
	}
}

// Unwinder is an actor that may panic while it holds what others wait for.
type Unwinder interface {
	// Unwind follows a panic at once, before any other message on the CQ.
	Unwind()
}

func (r *Ref) escalate(reason any) {
	if r.crash != nil || r.stopped {
		// It cannot even wind down, so its futures would never resolve.
		panic(reason)
	}
	r.crash = NewCrashed(reason)
	r.suspended = true
	if r.unwinder != nil {
		r.unwinder.Unwind()
	}
	r.invoker.EscalateFailure(reason, nil)
}

// windDown is every parent's strategy: let the child go on, so that it can end.
type windDown struct{}

func (windDown) HandleFailure(_ *actor.ActorSystem, parent actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, _, _ any) {
	parent.ResumeChildren(child)
}

func (r *Ref) resume() {
	held := r.held
	r.held, r.suspended = nil, false
	r.invoke(r.crash)
	for _, message := range held {
		r.invoke(message)
	}
}
