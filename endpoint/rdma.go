package endpoint

import (
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto"
)

// canRegister reports whether every lane has RDMA that could take m.
func (e *Endpoint) canRegister(m hwio.Memory) bool {
	for i := range e.protocols.rdma {
		if !m.Flags.Has(e.protocols.lanes[i].Requires) {
			return false
		}
	}
	return e.protocols.rdma != nil && len(m.Bytes) > 0
}

// register pins h for every lane, or returns nil.
func (e *Endpoint) register(h *memh.Hold) (registrations []hwio.Registration) {
	for _, rdma := range e.protocols.rdma {
		r, err := h.Register(rdma.Domain())
		if err != nil {
			e.deregister(registrations)
			e.registrationRefused(len(h.Bytes), err)
			return nil
		}
		registrations = append(registrations, r)
	}
	return registrations
}

func (e *Endpoint) deregister(registrations []hwio.Registration) {
	for _, r := range registrations {
		if err := r.Close(); err != nil {
			e.log.Warn("cannot deregister memory", "error", err)
		}
	}
}

// expose grants the peer access to m on every lane, or returns nothing.
func (e *Endpoint) expose(m hwio.Memory, access hwio.Access) (windows []hwio.Window, keys proto.Keys) {
	if !e.canRegister(m) {
		return nil, nil
	}
	for _, rdma := range e.protocols.rdma {
		w, err := rdma.Expose(m, access)
		if err != nil {
			e.revoke(windows)
			e.registrationRefused(len(m.Bytes), err)
			return nil, nil
		}
		windows, keys = append(windows, w), append(keys, w.Key())
	}
	return windows, keys
}

func (e *Endpoint) revoke(windows []hwio.Window) {
	for _, w := range windows {
		if err := w.Close(); err != nil {
			e.log.Error("cannot revoke a peer's access to memory", "error", err)
		}
	}
}

// registrationRefused says, the first time, that transfers have fallen back.
func (e *Endpoint) registrationRefused(bytes int, err error) {
	if e.counters.registrationsRefused++; e.counters.registrationsRefused == 1 {
		e.log.Warn("memory cannot be registered; falling back to staging", "bytes", bytes, "error", err)
	}
}
