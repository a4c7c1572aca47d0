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

// supervise is deferred around an actor's code. It suspends an actor that
// panics and escalates to its parent.
func (cq *CQ) supervise() {
	reason := recover()
	if reason == nil {
		return
	}
	r := cq.running
	if r.crash != nil || r.stopped {
		// It cannot even wind down, so its futures would never resolve.
		panic(reason)
	}
	r.crash = &Crashed{Err: fmt.Errorf("internal error: %v", reason), Stack: string(debug.Stack())}
	r.suspended = true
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
