package rma

// Message is a message to an [Engine], by way of its endpoint's actor.
type Message interface{ rmaMessage() }

// The messages, with an operation that is to start and a copyTask that has run.
type (
	cancelOp struct {
		*handle
		cause error
	}
	leaseRevoked struct{ lease *grantedLease }
)

func (*operation) rmaMessage()   {}
func (cancelOp) rmaMessage()     {}
func (*copyTask) rmaMessage()    {}
func (leaseRevoked) rmaMessage() {}

// OnMessage handles a Message.
func (e *Engine) OnMessage(message Message) {
	switch in := &e.initiator; m := message.(type) {
	case *operation:
		if m.flush {
			in.probe(m)
		}
		in.start(m)
	case cancelOp:
		if !m.over.Load() {
			in.stop(m.op, m.op.explain(m.cause))
		}
	case *copyTask:
		m.finish()
	case leaseRevoked:
		m.lease.onRevoked()
	}
}
