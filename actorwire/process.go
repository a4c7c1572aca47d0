package actorwire

import (
	"errors"
	"sync"

	"github.com/asynkron/protoactor-go/actor"
)

// process is a Node as Proto.Actor sees it: the Process of every remote PID. A PID
// keeps its Process for good, so that cannot be a link.
type process Node

// outgoing is a message on its way to another node.
type outgoing struct {
	to      *actor.PID
	message any      // in its envelope, if it came in one
	watch   *inbound // of a Terminated: the one that brought the watch
}

// SendUserMessage implements [actor.Process].
func (p *process) SendUserMessage(pid *actor.PID, message any) {
	switch bare := actor.UnwrapEnvelopeMessage(message).(type) {
	case *actor.Stop, *actor.Watch, *actor.Unwatch: // package remote lets a program send these itself
		p.SendSystemMessage(pid, bare)
	case *marker: // which an actor has forwarded or answered
	default:
		if pid.Address != markerAddress {
			(*Node)(p).send(outgoing{to: pid, message: message}, false)
		}
	}
}

// SendSystemMessage implements [actor.Process].
func (p *process) SendSystemMessage(pid *actor.PID, message any) {
	n := (*Node)(p)
	var watch *inbound
	switch m := message.(type) {
	case *actor.Watch:
		if m.GetWatcher() != nil {
			message = &actor.Watch{Watcher: n.reachable(m.Watcher)}
		}
	case *actor.Unwatch:
		if m.GetWatcher() != nil {
			message = &actor.Unwatch{Watcher: n.reachable(m.Watcher)}
			n.watches.removeOutgoing(m.Watcher, pid)
		}
	case *actor.Terminated:
		if m.GetWho() != nil {
			who := actor.NewPID(n.reachable(m.Who).Address, m.Who.Id)
			watch, who.RequestId = n.watches.answerIncoming(pid, m.Who)
			message = &actor.Terminated{Who: who, Why: m.Why}
		}
	}
	n.send(outgoing{pid, message, watch}, true)
}

// Stop implements [actor.Process].
func (p *process) Stop(pid *actor.PID) { p.SendSystemMessage(pid, &actor.Stop{}) }

// reachable gives the node's address to a PID from before Start.
func (n *Node) reachable(pid *actor.PID) *actor.PID {
	if pid == nil || pid.Address != noAddress {
		return pid
	}
	return &actor.PID{Address: n.address, Id: pid.Id, RequestId: pid.RequestId}
}

// replyTo returns a sender's PID as other nodes see it. A future's is marked, since a
// process that restarts gives its futures the same ids again.
func (n *Node) replyTo(sender *actor.PID) *actor.PID {
	if sender = n.reachable(sender); sender == nil || sender.Address != n.address || !isFuture(sender) {
		return sender
	}
	return &actor.PID{Address: n.address, Id: sender.Id, RequestId: n.incarnation}
}

// payloads has the buffers in which senders encode, outside any lock.
var payloads = sync.Pool{New: func() any { return new([]byte) }}

func (n *Node) send(l outgoing, system bool) {
	r := record{system: system, target: l.to.Id, request: l.to.RequestId}
	message := l.message
	if e, ok := message.(*actor.MessageEnvelope); ok && e != nil {
		message, r.header, r.sender = e.Message, e.Header, n.replyTo(e.Sender)
	}
	watch, isWatch := message.(*actor.Watch)
	if isWatch {
		r.request = n.serialFor(watch)
	}
	buf := payloads.Get().(*[]byte)
	defer payloads.Put(buf)
	if err := n.codec.encode(&r, message, buf); err != nil {
		n.undelivered(l, err)
		n.failFuture(l.to)
		return
	}
	_, bounce := message.(*actor.DeadLetterResponse)
	for {
		link, err := n.linkTo(l.to.Address)
		if err == nil {
			err = link.send(l, &r, system || bounce)
		}
		if err == nil {
			return
		}
		if errors.Is(err, errLinkGone) {
			continue
		}
		if isWatch && r.request != unrecorded {
			n.addressTerminated(watch.Watcher, l.to)
		}
		n.undelivered(l, err)
		return
	}
}
