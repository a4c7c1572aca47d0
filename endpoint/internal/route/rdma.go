package route

import (
	"errors"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto/wire"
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

// Pins reports whether every lane takes the first n bytes of h, which is in a region.
// Asking first keeps a refusal from leaving a whole message to come in frames.
func (r *Routes) Pins(h *memh.BufferRef, n int) bool {
	part := *h // a view, not to be released
	if part.Bytes = part.Bytes[:n]; !r.CanRegister(part.Memory) {
		return false
	}
	registrations := r.Register(&part)
	r.Deregister(registrations) // the region keeps them
	return registrations != nil
}

// Register pins h for every lane, or returns nil.
func (r *Routes) Register(h *memh.BufferRef) (registrations []hwio.Registration) {
	for _, rdma := range r.RDMA {
		registration, err := r.register(rdma, h)
		if err != nil {
			r.Deregister(registrations)
			r.registrationRefused(len(h.Bytes), err)
			return nil
		}
		registrations = append(registrations, registration)
	}
	return registrations
}

func (r *Routes) register(rdma hwio.RDMA, h *memh.BufferRef) (registration hwio.Registration, err error) {
	defer r.contain(&err)
	if registration, err = h.Register(rdma.Domain()); err == nil && memh.Fresh(registration) {
		r.Registrations++
	}
	return registration, err
}

// Deregister undoes Register.
func (r *Routes) Deregister(registrations []hwio.Registration) {
	for _, registration := range registrations {
		if err := r.Guard(registration.Close); err != nil {
			r.log.Warn("cannot deregister memory", "error", err)
		}
	}
}

// Expose grants the peer access to h on every lane, or returns nothing. The windows
// do not need h to be kept, but must be revoked before its memory is freed.
func (r *Routes) Expose(h *memh.BufferRef, access hwio.Access) (windows []hwio.Window, keys wire.Keys) {
	if !r.CanRegister(h.Memory) {
		return nil, nil
	}
	for _, rdma := range r.RDMA {
		err := r.Guard(func() error {
			w, err := r.expose(rdma, h, access)
			if err == nil {
				windows = append(windows, w)
				keys = append(keys, w.Key())
			}
			return err
		})
		if err != nil {
			r.Revoke(windows)
			r.registrationRefused(len(h.Bytes), err)
			return nil, nil
		}
	}
	return windows, keys
}

// expose uses the registration that h's region keeps, where the device can.
func (r *Routes) expose(rdma hwio.RDMA, h *memh.BufferRef, access hwio.Access) (hwio.Window, error) {
	if binder, ok := rdma.(hwio.Binder); ok && h.Cached() && binder.Binds(h.Memory) {
		registration, err := r.register(rdma, h)
		if err != nil {
			return nil, err
		}
		if w, err := r.bind(binder, registration, h.Memory, access); !errors.Is(err, hwio.ErrUnsupported) {
			return w, err
		}
	}
	w, err := rdma.Expose(h.Memory, access)
	if err == nil {
		r.Registrations++
	}
	return w, err
}

// bind takes over registration, even if the plug-in panics.
func (r *Routes) bind(binder hwio.Binder, registration hwio.Registration, m hwio.Memory, access hwio.Access) (bound hwio.Window, err error) {
	defer func() {
		if bound == nil {
			err = errors.Join(err, registration.Close())
		}
	}()
	w, pinned, err := binder.Bind(memh.Native(registration), m, access)
	if pinned {
		r.Registrations++
	}
	if err != nil {
		return nil, err
	}
	return boundWindow{w, registration}, nil
}

// boundWindow is a window, and its share of the registration under it.
type boundWindow struct {
	hwio.Window
	registration hwio.Registration
}

func (w boundWindow) Close() (err error) {
	defer func() { err = errors.Join(err, w.registration.Close()) }() // even if the plug-in panics
	return w.Window.Close()
}

// Revoke undoes Expose. Like Guard, it is safe from any goroutine.
func (r *Routes) Revoke(windows []hwio.Window) {
	for _, w := range windows {
		if err := r.Guard(w.Close); err != nil {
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
