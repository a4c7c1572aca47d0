package actorwire

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
)

// A name may pass to a new actor, and be watched again, before the old one's Terminated has
// arrived. So a Watch has a serial number, in the place of its target's RequestId. A Terminated
// has that of the last Watch that it answers, in the RequestId of its Who, or else 0.

// unrecorded is the serial number of a Watch that its watcher's node did not send, and so
// knows nothing of. All others are odd.
const unrecorded = 2

// watches is the watches that cross between this node and others.
type watches struct {
	serials atomic.Uint32

	mu sync.Mutex
	// outgoing is the local actors that are owed a Terminated. Whoever removes one sends
	// it, so each gets only one. The key has no address, since a node may have several.
	outgoing map[watchIDs][]outgoingWatch
	// incoming is the remote watchers of local actors, which leave with their inbound.
	incoming map[incomingWatch]watched
}

type watchIDs struct{ watcher, target string }

type outgoingWatch struct {
	watcher, target *actor.PID
	link            *link
	serial          uint32 // of the last Watch
}

type incomingWatch struct {
	watcherAddress string
	watchIDs
}

// watched is the actors of one name that owe one watcher a Terminated.
type watched struct {
	in     *inbound
	actors []watchedActor // oldest first; never empty
}

// others returns the actors but that one, in w's own memory.
func (w watched) others(process actor.Process) []watchedActor {
	return slices.DeleteFunc(w.actors, func(a watchedActor) bool { return a.process == process })
}

type watchedActor struct {
	process actor.Process
	serial  uint32 // of the last Watch
}

func (n *Node) serialFor(w *actor.Watch) uint32 {
	if w.GetWatcher().GetAddress() != n.address {
		return unrecorded
	}
	return n.watches.serials.Add(2) | 1
}

// addOutgoing needs the lock of w's link, which must not have ended.
func (all *watches) addOutgoing(w outgoingWatch) {
	all.mu.Lock()
	defer all.mu.Unlock()
	key := watchIDs{w.watcher.Id, w.target.Id}
	if all.outgoing == nil {
		all.outgoing = map[watchIDs][]outgoingWatch{}
	}
	all.take(nil, key, func(old outgoingWatch) bool { return old.link == w.link })
	all.outgoing[key] = append(all.outgoing[key], w)
}

func (all *watches) removeOutgoing(watcher, target *actor.PID) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.take(nil, watchIDs{watcher.Id, target.Id}, func(w outgoingWatch) bool { return w.link.reaches(target.Address) })
}

// answerOutgoing returns the PIDs under which watcher is to hear of who. It keeps a watch
// that has been made again since.
func (all *watches) answerOutgoing(watcher, who *actor.PID) (targets []*actor.PID) {
	if who.RequestId == unrecorded {
		return []*actor.PID{actor.NewPID(who.Address, who.Id)}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.take(nil, watchIDs{watcher.Id, who.Id}, func(w outgoingWatch) bool {
		if who.RequestId == 0 || !w.link.reaches(who.Address) {
			return false
		}
		targets = append(targets, w.target)
		return int32(who.RequestId-w.serial) >= 0 // they wrap around
	})
	return targets
}

func (all *watches) endOutgoing(ended *link) (taken []outgoingWatch) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for key := range all.outgoing {
		taken = all.take(taken, key, func(w outgoingWatch) bool { return w.link == ended })
	}
	return taken
}

// take moves the chosen watches to taken.
func (all *watches) take(taken []outgoingWatch, key watchIDs, chosen func(outgoingWatch) bool) []outgoingWatch {
	left := slices.DeleteFunc(all.outgoing[key], func(w outgoingWatch) bool {
		if !chosen(w) {
			return false
		}
		taken = append(taken, w)
		return true
	})
	if len(left) == 0 {
		delete(all.outgoing, key)
	} else {
		all.outgoing[key] = left
	}
	return taken
}

// reaches reports whether l leads to the node at an address.
func (l *link) reaches(address string) bool {
	select {
	case <-l.ready:
		return address == l.address || address == l.advertised
	default:
		return address == l.address
	}
}

func (all *watches) addIncoming(watcher, target *actor.PID, process actor.Process, in *inbound) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.incoming == nil {
		all.incoming = map[incomingWatch]watched{}
	}
	key := incomingWatch{watcher.Address, watchIDs{watcher.Id, target.Id}}
	all.incoming[key] = watched{in, append(all.incoming[key].others(process), watchedActor{process, target.RequestId})}
}

// removeIncoming leaves the name's earlier actors, which do not get the Unwatch and so will answer.
func (all *watches) removeIncoming(watcher, target *actor.PID, process actor.Process) {
	all.mu.Lock()
	defer all.mu.Unlock()
	key := incomingWatch{watcher.Address, watchIDs{watcher.Id, target.Id}}
	w := all.incoming[key]
	all.setIncoming(key, watched{w.in, w.others(process)})
}

// setIncoming keeps no entry without an actor. It needs mu.
func (all *watches) setIncoming(key incomingWatch, w watched) {
	if len(w.actors) > 0 {
		all.incoming[key] = w
	} else {
		delete(all.incoming, key)
	}
}

// answerIncoming returns the inbound and the serial number of the oldest watch, if there is one.
func (all *watches) answerIncoming(watcher, target *actor.PID) (_ *inbound, serial uint32) {
	all.mu.Lock()
	defer all.mu.Unlock()
	key := incomingWatch{watcher.Address, watchIDs{watcher.Id, target.Id}}
	w, ok := all.incoming[key]
	if !ok {
		return nil, 0
	}
	all.setIncoming(key, watched{w.in, w.actors[1:]})
	return w.in, w.actors[0].serial
}

func (all *watches) endIncoming(ended *inbound) (taken []incomingWatch) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for w, of := range all.incoming {
		if of.in == ended {
			taken = append(taken, w)
			delete(all.incoming, w)
		}
	}
	return taken
}

// addressTerminated tells a local watcher that its target's node is out of reach.
func (n *Node) addressTerminated(watcher, target *actor.PID) {
	if process, ok := n.system.ProcessRegistry.GetLocal(watcher.Id); ok {
		process.SendSystemMessage(watcher, &actor.Terminated{Who: target, Why: actor.TerminatedReason_AddressTerminated})
	}
}
