//go:build linux && (amd64 || arm64) && !tagwire_portable

package ibv

import (
	"errors"
	"os"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

var (
	createChannel  = declare("ibv_create_comp_channel")
	destroyChannel = declare("ibv_destroy_comp_channel")
	createCQ       = declare("ibv_create_cq")
	resizeCQ       = declare("ibv_resize_cq")
	destroyCQ      = declare("ibv_destroy_cq")
	getCQEvent     = declare("ibv_get_cq_event")
	ackCQEvents    = declare("ibv_ack_cq_events")
)

// Batch is the most requests that one call posts, or completions that it polls.
const Batch = 64

// scratch is what the data path shares with C. It lies outside the Go heap, so
// that its parts can point at each other.
type scratch struct {
	completions [Batch]Completion
	sends       [Batch]sendWR
	receives    [Batch]recvWR
	spans       [Batch]Span
	out         [2]uintptr // results that are not needed
}

// CQ is a completion queue with its channel. Requests for the queue pairs that
// use it are posted through it too. One goroutine at a time may use it.
type CQ struct {
	handle, channel uintptr
	ops             *contextHead // verbs.h calls the data path through this table
	mapping         []byte
	scratch         *scratch
	args            [3]uintptr // reused, since a variadic call would allocate
}

// NewCQ makes a queue for that many completions. One more breaks it for good.
func (c *Context) NewCQ(entries int) (cq *CQ, err error) {
	cq = &CQ{ops: at[contextHead](c.handle)}
	cq.mapping, err = unix.Mmap(-1, 0, int(unsafe.Sizeof(scratch{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	cq.scratch = (*scratch)(unsafe.Pointer(&cq.mapping[0]))
	if cq.channel, err = createChannel.create(c.handle); err == nil {
		cq.handle, err = createCQ.create(c.handle, uintptr(entries), 0, cq.channel, 0)
	}
	if err != nil {
		return nil, errors.Join(err, cq.Close())
	}
	return cq, nil
}

// Resize makes room for that many completions. Not every device can.
func (cq *CQ) Resize(entries int) error { return resizeCQ.check(cq.handle, uintptr(entries)) }

// Close destroys the queue and its channel.
func (cq *CQ) Close() (err error) {
	if cq.handle != 0 {
		err = destroyCQ.check(cq.handle)
	}
	if cq.channel != 0 {
		err = errors.Join(err, destroyChannel.check(cq.channel))
	}
	return errors.Join(err, unix.Munmap(cq.mapping))
}

// FD is the channel's descriptor, which is readable while an event is pending.
func (cq *CQ) FD() int { return int(at[channelHead](cq.channel).fd) }

// Notify asks for one event at the next completion. Those already in the queue
// cause none, so poll afterwards.
func (cq *CQ) Notify() error { return cq.check("ibv_req_notify_cq", cq.ops.notifyCQ, cq.handle, 0, 0) }

// TakeEvent consumes an event, if one is pending. FD must be non-blocking.
func (cq *CQ) TakeEvent() bool {
	out := &cq.scratch.out
	if cq.call(getCQEvent.address, cq.channel, addressOf(&out[0]), addressOf(&out[1])) != 0 {
		return false
	}
	cq.call(ackCQEvents.address, cq.handle, 1, 0)
	return true
}

// Poll takes up to Batch completions, which are valid until the next Poll.
func (cq *CQ) Poll() ([]Completion, error) {
	n := cq.call(cq.ops.pollCQ, cq.handle, Batch, addressOf(&cq.scratch.completions))
	if n < 0 {
		return nil, failure("ibv_poll_cq", n)
	}
	return cq.scratch.completions[:n], nil
}

// Send is a request for a send queue.
type Send struct {
	ID        uint64
	Opcode    Opcode
	Local     Span
	Signalled bool // success yields a completion too
	Fenced    bool // starts only once earlier reads have completed
	Inline    bool // Local is copied during the post

	Address uint64 // for OpRead and OpWrite
	Key     uint32

	AH       AH // for datagrams
	QP, QKey uint32
}

// PostSend posts between 1 and Batch requests with one doorbell.
func (cq *CQ) PostSend(qp *QP, requests []Send) error {
	s := cq.scratch
	for i := range requests {
		r, wr := &requests[i], &s.sends[i]
		s.spans[i] = r.Local
		// An empty span would mean 2 GiB to some devices.
		wr.spans, wr.count = addressOf(&s.spans[i]), int32(min(r.Local.Length, 1))
		wr.id, wr.opcode, wr.flags, wr.next = r.ID, r.Opcode, 0, 0
		if r.Signalled {
			wr.flags |= sendSignalled
		}
		if r.Fenced {
			wr.flags |= sendFenced
		}
		if r.Inline {
			wr.flags |= sendInline
		}
		if r.AH.handle != 0 {
			wr.remote, wr.key, wr.qkey = uint64(r.AH.handle), r.QP, r.QKey
		} else {
			wr.remote, wr.key = r.Address, r.Key
		}
		if i > 0 {
			s.sends[i-1].next = addressOf(wr)
		}
	}
	return cq.check("ibv_post_send", cq.ops.postSend, qp.handle, addressOf(&s.sends), addressOf(&s.out))
}

// Recv is a request for a receive queue.
type Recv struct {
	ID    uint64
	Local Span
}

// PostRecv posts between 1 and Batch receives on a queue pair's own queue.
func (cq *CQ) PostRecv(qp *QP, requests []Recv) error {
	return cq.check("ibv_post_recv", cq.ops.postRecv, qp.handle, cq.chain(requests), addressOf(&cq.scratch.out))
}

// PostSharedRecv posts between 1 and Batch receives on a shared queue.
func (cq *CQ) PostSharedRecv(srq SRQ, requests []Recv) error {
	return cq.check("ibv_post_srq_recv", cq.ops.postSRQRecv, srq.handle, cq.chain(requests), addressOf(&cq.scratch.out))
}

func (cq *CQ) chain(requests []Recv) uintptr {
	s := cq.scratch
	for i, r := range requests {
		s.spans[i] = r.Local
		s.receives[i] = recvWR{id: r.ID, spans: addressOf(&s.spans[i]), count: 1}
		if i > 0 {
			s.receives[i-1].next = addressOf(&s.receives[i])
		}
	}
	return addressOf(&s.receives)
}

func (cq *CQ) check(name string, function, a, b, c uintptr) error {
	if result := cq.call(function, a, b, c); result != 0 {
		return failure(name, result)
	}
	return nil
}

func (cq *CQ) call(function, a, b, c uintptr) int32 {
	cq.args = [3]uintptr{a, b, c}
	result, _, _ := purego.SyscallN(function, cq.args[:]...)
	return int32(result)
}

// addressOf takes a part of the scratch area.
func addressOf[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }
