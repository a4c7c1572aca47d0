package rma

import (
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/tagwire/tagwire/endpoint/internal/route"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto/wire"
)

// lease is direct access to all that one key reaches: a mapping, or RDMA windows.
type lease struct {
	// These never change once it is granted.
	number  uint64
	key     memh.Key
	mapping *route.Mapping // of key.Len() bytes
	windows wire.Keys

	// users is one for the initiator, and one for each caller that is copying. The
	// last closes the mapping.
	users atomic.Int32

	// The endpoint's turn owns these.
	copies  int // in the copy pool's hands
	dropped bool
}

func (l *lease) acquire() bool {
	for n := l.users.Load(); n > 0; n = l.users.Load() {
		if l.users.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (l *lease) release() {
	if l.users.Add(-1) == 0 && l.mapping != nil {
		l.mapping.Close()
	}
}

// leases is what an initiator has been granted and refused.
type leases struct {
	// granted is read by any goroutine, and replaced under the turn.
	granted atomic.Pointer[map[memh.KeyID]*lease]
	// lastMapped outlasts its lease, until the owner has answered a probe.
	lastMapped atomic.Pointer[lease]

	// The endpoint's turn owns the rest.
	refused refusals
	asking  *lease // awaits its answer
	asked   uint64 // the last number used
}

func (ls *leases) all() map[memh.KeyID]*lease {
	if granted := ls.granted.Load(); granted != nil {
		return *granted
	}
	return nil
}

// mapped returns the lease for key, if it has a mapping. It is safe from any goroutine.
func (ls *leases) mapped(key *memh.Key) *lease {
	if l := ls.all()[key.ID()]; l != nil && l.key == *key && l.mapping != nil {
		return l
	}
	return nil
}

// leaseFor returns the lease by which r goes, or nil if it goes by requests. It
// asks for one on a key's first use, and r must then wait.
func (in *initiator) leaseFor(r *run) (l *lease, wait bool) {
	e, ls, key := in.engine, &in.leases, r.key()
	mappable := key.Mappable() && e.Routes.Maps()
	if r.byRequests || !mappable && !in.suitsDevice(r) {
		return nil, false
	}
	granted := ls.all()
	if l := granted[key.ID()]; l != nil {
		if l.key != *key || l.mapping == nil && !in.suitsDevice(r) {
			return nil, false
		}
		return l, false
	}
	if len(granted) == wire.MaxLeases || ls.refused.stands(*key, e.Ref.Now()) {
		return nil, false
	}
	if ls.asking == nil {
		ls.asked++
		ls.asking = &lease{number: ls.asked, key: *key}
		e.post(&lane.Packet{Frame: wire.LeaseRequest{Lease: ls.asked, Key: key.ID(), Len: key.Len(), Access: key.Access()}.Frame()})
	}
	return nil, true
}

func (in *initiator) onLeased(h hwio.Header, payload []byte) error {
	ls := &in.leases
	answer, err := wire.ParseLease(h, payload)
	if err != nil {
		return err
	}
	l := ls.asking
	if l == nil || l.number != answer.Lease {
		return wire.Violation("lease %d was not asked for", answer.Lease)
	}
	ls.asking = nil
	if in.schedule(); l.dropped {
		return nil // it may be for a connection that has been replaced, and is asked for again
	}
	if err := in.useLease(l, answer); err != nil {
		in.engine.Log.Debug("no direct access to a peer's memory; using requests", "key", l.key, "error", err)
		ls.refused.add(l.key, in.engine.Ref.Now())
		return nil
	}
	l.users.Store(1)
	if l.mapping != nil {
		ls.lastMapped.Store(l)
	}
	granted := map[memh.KeyID]*lease{l.key.ID(): l}
	maps.Copy(granted, ls.all())
	ls.granted.Store(&granted)
	return nil
}

// useLease gives l the access that the peer has granted, if that is usable.
func (in *initiator) useLease(l *lease, answer wire.Lease) (err error) {
	e := in.engine
	if len(answer.Handle) == 0 || !e.Routes.Maps() {
		empty := func(window []byte) bool { return len(window) == 0 }
		if len(answer.Windows) != len(e.Routes.Carriers()) || slices.ContainsFunc(answer.Windows, empty) {
			return errors.New("the peer refused")
		}
		l.windows = answer.Windows
		return nil
	}
	l.mapping, err = e.Routes.Map(answer.Handle, l.key.Len(), l.key.Access())
	return err
}

// drop ends the lease with that number, if there still is one. Its mapping lasts
// until the copies through it have finished.
func (ls *leases) drop(number uint64) {
	for id, l := range ls.all() {
		if l.number == number {
			granted := maps.Clone(ls.all())
			delete(granted, id)
			ls.granted.Store(&granted)
			l.end()
			return
		}
	}
}

func (ls *leases) dropAll() {
	for _, l := range ls.all() {
		l.end()
	}
	ls.granted.Store(nil)
	ls.refused = refusals{}
	if ls.asking != nil {
		ls.asking.dropped = true
	}
}

func (l *lease) end() {
	if l.dropped = true; l.copies == 0 {
		l.release()
	}
}

// copied follows each copy that was counted in copies.
func (l *lease) copied() {
	if l.copies--; l.copies == 0 && l.dropped {
		l.release()
	}
}
