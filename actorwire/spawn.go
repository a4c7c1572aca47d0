package actorwire

import (
	"context"
	"errors"
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tagwire/tagwire"
)

// As with package remote, a spawned actor is a child of the activator, under this prefix.
const activatorID, spawnedPrefix = "activator", "Remote$"

// ErrUnknownKind means that the other node has not registered that kind.
var ErrUnknownKind = errors.New("unknown kind")

// Register lets other nodes spawn actors of a kind here. It replaces any earlier props.
func (n *Node) Register(kind string, props *actor.Props) error {
	if props == nil {
		return fmt.Errorf("actorwire: the kind %q has no props", kind)
	}
	n.kinds.Store(kind, props)
	return nil
}

// Spawn starts an actor of a registered kind on the node at address.
func (n *Node) Spawn(ctx context.Context, address, kind string) (*actor.PID, error) {
	return n.SpawnNamed(ctx, address, "", kind)
}

// SpawnNamed is Spawn with a name. If that is taken, it returns the PID of the actor that
// has it, and [actor.ErrNameExists]. If ctx ends first, the actor may start even so.
func (n *Node) SpawnNamed(ctx context.Context, address, name, kind string) (*actor.PID, error) {
	reply, err := n.call(ctx, address, callSpawn, appendText(appendText(nil, kind), name))
	if failure, ok := errors.AsType[*tagwire.CallError](err); ok && failure.Code == codeUnknownKind {
		err = ErrUnknownKind
	}
	s := scanner{rest: reply}
	id, existed := s.text(), s.number() != 0
	if err == nil {
		err = s.err()
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("actorwire: spawn %q at %s: %w", kind, address, err)
	case existed:
		return actor.NewPID(address, id), actor.ErrNameExists
	}
	return actor.NewPID(address, id), nil
}

// spawnFor is the handler of callSpawn.
func (n *Node) spawnFor(ctx context.Context, req *tagwire.Request) error {
	data, err := req.Data()
	if err != nil {
		return err
	}
	s := scanner{rest: data}
	kind, name := s.text(), s.text()
	if err := s.err(); err != nil {
		return err
	}
	props, ok := n.kinds.Load(kind)
	if !ok {
		return &tagwire.CallError{Code: codeUnknownKind, Message: ErrUnknownKind.Error()}
	}
	if name == "" {
		name = n.system.ProcessRegistry.NextId()
	}
	existed, name := 0, spawnedPrefix+name
	if err := n.activate(ctx, props.(*actor.Props), name); errors.Is(err, actor.ErrNameExists) {
		existed = 1
	} else if err != nil {
		return err
	}
	return req.Reply(appendNumber(appendText(nil, activatorID+"/"+name), existed))
}

// activation asks the activator for a child.
type activation struct {
	props  *actor.Props
	name   string
	result chan error // has room
}

func (n *Node) activate(ctx context.Context, props *actor.Props, name string) error {
	if err := n.startActivator(); err != nil {
		return err
	}
	result := make(chan error, 1)
	n.root.Send(n.system.NewLocalPID(activatorID), activation{props, name, result})
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// startActivator does nothing if it is running.
func (n *Node) startActivator() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if process, _ := n.system.ProcessRegistry.GetLocal(activatorID); process == n.activator {
		return nil
	}
	if _, err := n.root.SpawnNamed(actor.PropsFromFunc(runActivator), activatorID); err != nil {
		return errors.New("an actor of the program has the name " + activatorID)
	}
	n.activator, _ = n.system.ProcessRegistry.GetLocal(activatorID)
	return nil
}

func runActivator(ctx actor.Context) {
	a, ok := ctx.Message().(activation)
	if !ok {
		return
	}
	defer func() {
		if p := recover(); p != nil { // a restart would stop the other children
			a.result <- fmt.Errorf("panic: %v", p)
		}
	}()
	_, err := ctx.SpawnNamed(a.props, a.name)
	a.result <- err
}
