package route

import (
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/mem"
	"github.com/tagwire/tagwire/internal/wire"
)

// CanRegister reports whether every lane has RDMA that could take m.
func (r *Routes) CanRegister(m hwio.Memory) bool {
	for i := range r.RDMA {
		if !m.Flags.Has(r.Caps[i].Requires) {
			return false
		}
	}
	return r.RDMA != nil && len(m.Bytes) > 0
}

// Register pins h for every lane, or returns nil.
func (r *Routes) Register(h *mem.Hold) (registrations []hwio.Registration) {
	for _, rdma := range r.RDMA {
		registration, err := h.Register(rdma.Domain())
		if err != nil {
			r.Deregister(registrations)
			r.registrationRefused(len(h.Bytes), err)
			return nil
		}
		registrations = append(registrations, registration)
	}
	return registrations
}

// Deregister undoes Register.
func (r *Routes) Deregister(registrations []hwio.Registration) {
	for _, registration := range registrations {
		if err := registration.Close(); err != nil {
			r.log.Warn("cannot deregister memory", "error", err)
		}
	}
}

// Expose grants the peer access to m on every lane, or returns nothing.
func (r *Routes) Expose(m hwio.Memory, access hwio.Access) (windows []hwio.Window, keys wire.Keys) {
	if !r.CanRegister(m) {
		return nil, nil
	}
	for _, rdma := range r.RDMA {
		w, err := rdma.Expose(m, access)
		if err != nil {
			r.Revoke(windows)
			r.registrationRefused(len(m.Bytes), err)
			return nil, nil
		}
		windows, keys = append(windows, w), append(keys, w.Key())
	}
	return windows, keys
}

// Revoke undoes Expose. Unlike the other methods, it is safe from any goroutine.
func (r *Routes) Revoke(windows []hwio.Window) {
	for _, w := range windows {
		if err := w.Close(); err != nil {
			r.log.Error("cannot revoke a peer's access to memory", "error", err)
		}
	}
}

// registrationRefused says, the first time, that transfers have fallen back.
func (r *Routes) registrationRefused(bytes int, err error) {
	if r.Refusals++; r.Refusals == 1 {
		r.log.Warn("memory cannot be registered; falling back to staging", "bytes", bytes, "error", err)
	}
}
