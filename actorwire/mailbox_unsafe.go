package actorwire

import (
	"reflect"
	"sync"
	"unsafe"

	"github.com/asynkron/protoactor-go/actor"
)

// mailboxField is where an actor's process keeps its mailbox. Proto.Actor has no other
// way to learn a mailbox's length, without which a slow actor's would grow without bound.
// Start checks that it is there.
var mailboxField, _ = reflect.TypeFor[actor.ActorProcess]().FieldByName("mailbox")

func canSeeMailboxes() bool { return mailboxField.Type == reflect.TypeFor[actor.Mailbox]() }

// mailboxOf returns nil for a process that is not a plain actor, or whose mailbox drops
// messages: that needs no other bound, and still counts what it has dropped. It also
// reports whether a send to the process may block.
func mailboxOf(process actor.Process) (_ actor.Mailbox, mayBlock bool) {
	p, ok := process.(*actor.ActorProcess)
	if !ok {
		return nil, true
	}
	mailbox := *(*actor.Mailbox)(unsafe.Add(unsafe.Pointer(p), mailboxField.Offset)) // the field never changes
	queue := field(reflect.ValueOf(mailbox), "userMailbox")                          // which a program's own mailbox lacks
	dropping := field(queue, "dropping")                                             // which an unbounded queue lacks
	if dropping.Kind() == reflect.Bool && dropping.Bool() {
		return nil, false
	}
	return mailbox, !queue.IsValid() || dropping.IsValid()
}

// headOf returns the zero ringHead for a mailbox that is not of the default kind.
func headOf(mailbox actor.Mailbox) ringHead {
	queue := field(field(reflect.ValueOf(mailbox), "userMailbox"), "userMailbox")
	lock := field(queue, "lock")
	if !lock.CanAddr() || lock.Type() != reflect.TypeFor[sync.Mutex]() {
		return ringHead{}
	}
	mu := (*sync.Mutex)(lock.Addr().UnsafePointer())
	mu.Lock()
	defer mu.Unlock()
	ring := field(queue, "content")
	if index, size := field(ring, "head"), field(ring, "mod"); index.CanInt() && size.CanInt() {
		return ringHead{int(index.Int()), int(size.Int())}
	}
	return ringHead{}
}

// field returns the zero Value unless v leads to a struct with a field of that name.
func field(v reflect.Value, name string) reflect.Value {
	for v.Kind() == reflect.Interface || v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	if v.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	return v.FieldByName(name)
}
