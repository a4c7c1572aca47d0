package actorwire

import (
	"errors"
	"fmt"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tagwire/tagwire/internal/printable"
)

var errEarlierProcess = errors.New("it answers a request of an earlier process at this address")

// arrival is a decoded record.
type arrival struct {
	target  string
	request uint32
	system  bool
	cost    int
	message any   // in an envelope, if it needs one
	err     error // why the message is an Undecodable
}

// open appends r's arrival. It writes that in place, since copying it afterwards stalls.
func (d *decoder) open(arrived []arrival, r *record) []arrival {
	arrived = slices.Grow(arrived, 1)[:len(arrived)+1]
	a := &arrived[len(arrived)-1]
	a.target, a.request, a.system, a.cost = r.target, r.request, r.system, r.cost()
	if a.message, a.err = d.decode(r); a.err != nil {
		a.message = &Undecodable{TypeName: printable.Of(r.typeName), Len: len(r.payload)}
	}
	if r.sender != nil || r.header != nil {
		a.message = &actor.MessageEnvelope{Header: r.header, Message: a.message, Sender: r.sender}
	}
	return arrived
}

// deliverAll returns the cost of the messages.
func (in *inbound) deliverAll(arrived []arrival) (total int) {
	in.node.arrivals.Add(1)
	var t *target
	priority, count, cost := actor.DefaultPriority, 0, 0 // of the messages in a row for t
	for i := range arrived {
		a := &arrived[i]
		if t == nil || t.mailbox == nil || t.pid.Id != a.target || t.priorityOf(a.message) != priority {
			in.charge(t, priority, count, cost)
			t = in.target(a.target)
			priority, count, cost = t.priorityOf(a.message), 0, 0
		}
		in.deliver(t, a)
		count, cost, total = count+1, cost+a.cost, total+a.cost
	}
	in.charge(t, priority, count, cost)
	return total
}

func (in *inbound) deliver(t *target, a *arrival) {
	n, pid := in.node, t.pid
	if t.mayBlock {
		n.holding.Add(1)
		defer n.holding.Add(-1)
	}
	switch {
	case a.request == 0:
	case !isFuture(pid):
		pid = &actor.PID{Address: n.address, Id: a.target, RequestId: a.request}
	case a.request != n.incarnation:
		a.err = errEarlierProcess
	}
	err := a.err
	if err == nil {
		err = in.post(t, pid, a)
	}
	if err != nil {
		n.reject(outgoing{to: pid, message: a.message}, err)
	}
}

func (in *inbound) post(t *target, pid *actor.PID, a *arrival) (err error) {
	defer func() {
		if p := recover(); p != nil { // of a router, a subscriber, or Proto.Actor given nonsense
			err = fmt.Errorf("delivering %T: panic: %v", a.message, p)
		}
	}()
	switch {
	case t.isRouter && endsRouter(t, actor.UnwrapEnvelopeMessage(a.message)):
	case a.system:
		return in.deliverSystem(pid, a.message)
	case t.mailbox == nil: // t has only just been looked up
		t.process.SendUserMessage(pid, a.message)
	default:
		in.node.root.Send(pid, a.message)
	}
	return nil
}

// reject makes a dead letter of a message that has arrived.
func (n *Node) reject(l outgoing, cause error) {
	defer func() {
		if p := recover(); p != nil {
			n.warn(l.to, fmt.Errorf("%w, and as a dead letter: panic: %v", cause, p))
		}
	}()
	n.undelivered(l, cause)
	if !errors.Is(cause, errEarlierProcess) {
		n.failFuture(l.to)
	}
}

func (in *inbound) deliverSystem(pid *actor.PID, message any) error {
	n := in.node
	process, _ := n.system.ProcessRegistry.GetLocal(pid.Id) // once, since the name may change hands
	switch m := message.(type) {
	case *actor.Stop:
	case *actor.Watch:
		if m.Watcher == nil {
			return errMalformed
		}
		n.watches.addIncoming(m.Watcher, pid, process, in)
	case *actor.Unwatch:
		if m.Watcher == nil {
			return errMalformed
		}
		n.watches.removeIncoming(m.Watcher, pid, process)
	case *actor.Terminated:
		if m.Who == nil {
			return errMalformed
		}
		for _, who := range n.watches.answerOutgoing(pid, m.Who) {
			n.sendLocal(pid.Id, &actor.Terminated{Who: who, Why: m.Why})
		}
		return nil
	default:
		return fmt.Errorf("%T is not a system message that can cross between nodes", message)
	}
	process.SendSystemMessage(n.system.NewLocalPID(pid.Id), message)
	return nil
}

// sendLocal sends a system message to an actor of this node.
func (n *Node) sendLocal(id string, message any) {
	process, _ := n.system.ProcessRegistry.GetLocal(id) // or else the dead letters
	process.SendSystemMessage(n.system.NewLocalPID(id), message)
}
