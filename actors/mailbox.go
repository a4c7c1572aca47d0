package actors

import (
	"github.com/asynkron/protoactor-go/actor"
)

// envelope is a message in a CQ's queue. One queue serves all of its actors, so
// messages run in the order that they were sent.
type envelope struct {
	to      *Ref
	message any
	system  bool
}

// Undeliverable is a message that must know if its actor had already stopped.
type Undeliverable interface {
	// Undelivered runs under the turn, in place of the actor.
	Undelivered()
}

// enqueue queues a message, and reports whether it is the only one.
func (cq *CQ) enqueue(e envelope) (first bool) {
	cq.mail.Lock()
	cq.mail.queue = append(cq.mail.queue, e)
	if first = len(cq.mail.queue) == 1; first {
		cq.mail.pending.Store(true)
	}
	cq.mail.Unlock()
	return first
}

// post queues a message, and sees to it that somebody runs it.
func (cq *CQ) post(e envelope) {
	first := cq.enqueue(e)
	switch {
	case !cq.private.Load():
		if cq.tryTurn() {
			cq.Leave()
		}
	case first:
		cq.hw.Interrupt()
	}
}

// deliver runs the messages that are queued now.
func (cq *CQ) deliver() {
	cq.mail.Lock()
	cq.batch, cq.mail.queue = cq.mail.queue, cq.batch[:0]
	cq.mail.pending.Store(false)
	cq.mail.Unlock()
	cq.quiet = 0

	for cq.next = 0; cq.next < len(cq.batch); {
		cq.deliverUntilPanic()
	}
	clear(cq.batch)
}

func (cq *CQ) deliverUntilPanic() {
	defer cq.supervise()
	for cq.next < len(cq.batch) {
		e := &cq.batch[cq.next]
		cq.next++
		cq.running = e.to
		if e.system {
			e.to.invokeSystem(e.message)
		} else {
			e.to.invoke(e.message)
		}
	}
}

func (r *Ref) invoke(message any) {
	switch {
	case r.stopped:
		if m, ok := message.(Undeliverable); ok {
			m.Undelivered()
		}
	case r.suspended:
		r.held = append(r.held, message)
	default:
		r.invoker.InvokeUserMessage(message)
	}
}

func (r *Ref) invokeSystem(message any) {
	switch message.(type) {
	case *actor.SuspendMailbox:
		// Already done, at the panic.
	case *actor.ResumeMailbox:
		r.resume()
	default:
		r.invoker.InvokeSystemMessage(message)
	}
}

// mailbox is a Ref as Proto.Actor sees it.
type mailbox Ref

var _ actor.Mailbox = (*mailbox)(nil)

func (m *mailbox) PostUserMessage(message any) { (*Ref)(m).Tell(message) }

func (m *mailbox) PostSystemMessage(message any) {
	m.cq.post(envelope{to: (*Ref)(m), message: message, system: true})
}

func (m *mailbox) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	m.invoker = invoker
}

func (*mailbox) Start() {}

func (m *mailbox) UserMessageCount() (n int) {
	m.cq.mail.Lock()
	defer m.cq.mail.Unlock()
	for _, e := range m.cq.mail.queue {
		if e.to == (*Ref)(m) && !e.system {
			n++
		}
	}
	return n
}
