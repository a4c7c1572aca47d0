package tagwire

import (
	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/worker"
)

// Worker is a process's presence among its peers, from [NewWorker]. Its main calls are:
//
//	ep, err := w.Dial(ctx, addr)                 // an Endpoint, which sends
//	ln, err := w.Listen(addr)                    // whose Accept gives Endpoints
//	info, err := w.Recv(ctx, tags, buf)          // from any peer; info.From says which
//	in := w.Inbox(ctx, tags)                     // the same on a channel, at any size
//	err = w.Handle(id, handler)                  // serves the peers' calls
//	region, err := w.Alloc(n, tagwire.ReadWrite) // memory that peers can reach by its Key
//	conn, err := w.DialStream(ctx, addr)         // a net.Conn
//	err = w.Close()
//
// All of its methods are at [worker.Worker]:
//
//	go doc github.com/tagwire/tagwire/worker.Worker
type Worker = worker.Worker

// Endpoint is a connection to one peer, from a [Worker]'s Dial or a [Listener]'s Accept.
// Its main calls are:
//
//	err = ep.Send(ctx, tag, data)
//	info, err := ep.Recv(ctx, tags, buf)         // tags is Exact(tag), Any() or a Match
//	m, err := ep.RecvMessage(ctx, tags)          // when the size is not known
//	reply, err := ep.Call(ctx, id, header, data) // runs the peer's Handler for id
//	err = ep.Put(ctx, key, offset, data)         // writes the peer's Region
//	err = ep.Get(ctx, key, offset, buf)
//	conn, err := ep.OpenStream(ctx)              // a net.Conn
//	future := ep.SendAsync(ctx, tag, data)       // most calls have such a form
//	err = ep.Close()
//
// All of its methods are at [endpoint.Endpoint]:
//
//	go doc github.com/tagwire/tagwire/endpoint.Endpoint
type Endpoint = endpoint.Endpoint

// Connections.
type (
	// Listener accepts peers at one address.
	Listener = worker.Listener
	// Client keeps an endpoint to one address, and redials.
	Client = worker.Client
	// Peer describes the worker at the other end of an endpoint.
	Peer = hwio.Peer
	// ID identifies a worker.
	ID = hwio.ID
	// DialOption is an option of Worker.Dial.
	DialOption = worker.DialOption
	// ListenOption is an option of Worker.Listen.
	ListenOption = worker.ListenOption
	// DialOrListenOption is an option of both.
	DialOrListenOption = worker.DialOrListenOption
)

// Tagged messages.
type (
	// Future is the result of an operation that may still be running.
	Future[T any] = actors.Future[T]
	// Match selects messages: those whose tag, under Mask, equals Tag.
	Match = proto.Match
	// Info describes a message that was sent or received.
	Info = endpoint.Info
	// Message is a message in a buffer that the library allocated.
	Message = endpoint.Message
	// Inbox delivers matching messages on a channel.
	Inbox = endpoint.Inbox
	// InboxOption is an option of Inbox and Messages.
	InboxOption = endpoint.InboxOption
	// Claim is a message that is reserved, but not yet received.
	Claim = endpoint.Claim
)

// Memory.
type (
	// Region is memory that a worker has allocated or been told about.
	Region = memh.Region
	// Key lets a peer reach a region, or a part of one.
	Key = memh.Key
	// Grant is a key to part of a region, which can be revoked alone.
	Grant = memh.Grant
	// Hold keeps the regions of some slices from being freed.
	Hold = worker.Hold
	// Access is what a key lets a peer do.
	Access = hwio.Access
	// MemoryKind names a kind of memory.
	MemoryKind = hwio.MemoryKind
	// MemoryFlags are properties of one allocation.
	MemoryFlags = hwio.MemoryFlags
)

// The rights that a key can grant. Local grants none.
const (
	Local     = hwio.Local
	ReadOnly  = hwio.ReadOnly
	ReadWrite = hwio.ReadWrite
)

const (
	// Host is ordinary memory, which the CPU can address.
	Host = hwio.Host
	// Registrable memory can be pinned, so a device or another process can reach it.
	Registrable = hwio.Registrable
	// Shareable memory is a device's, and goes to a device on this host in one copy.
	Shareable = hwio.Shareable
)

// What an endpoint reports of itself.
type (
	// LaneInfo describes one lane.
	LaneInfo = endpoint.LaneInfo
	// Refusal is a transport that an endpoint does not use, and why.
	Refusal = hwio.Refusal
	// Protocols is the choice of scheme, by size, for one sort of memory.
	Protocols = endpoint.Protocols
	// Scheme is a way of moving one message.
	Scheme = proto.Scheme
	// Stats is a snapshot of counters.
	Stats = endpoint.Stats
	// LaneStats are the counters of one lane.
	LaneStats = endpoint.LaneStats
	// Outcomes counts operations by how they ended.
	Outcomes = endpoint.Outcomes
	// HandlerStats counts a worker's handlers.
	HandlerStats = endpoint.HandlerStats
	// Traffic counts messages and their bytes.
	Traffic = endpoint.Traffic
)

// The schemes, for [WithScheme]. Package proto describes each.
const (
	SchemeAuto      = proto.Auto
	SchemeEager     = proto.Eager
	SchemeGet       = proto.Get
	SchemePut       = proto.Put
	SchemeStaged    = proto.Staged
	SchemePipeline  = proto.Pipeline
	SchemeFragments = proto.Fragments
)
