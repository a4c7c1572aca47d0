package hwio

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

var (
	transports = registry[Transport]{noun: "transport"}
	detectors  = registry[Detector]{noun: "memory detector"}
)

// RegisterTransport offers t to workers that are created afterwards. It is safe
// at any time. A duplicate name is an error.
func RegisterTransport(t Transport) (remove func(), err error) { return transports.add(t) }

// Transports lists the registered transports, oldest first.
func Transports() []Transport { return transports.list() }

// RegisterDetector offers d the memory that is registered afterwards. It is
// safe at any time. A duplicate name is an error.
func RegisterDetector(d Detector) (remove func(), err error) { return detectors.add(d) }

// Detectors lists the registered detectors, oldest first.
func Detectors() []Detector { return detectors.list() }

// registry is a set of named plug-ins in order of registration.
type registry[T interface{ Name() string }] struct {
	noun string

	mu      sync.Mutex          // orders changes
	entries atomic.Pointer[[]T] // replaced, never modified
}

func (r *registry[T]) add(entry T) (remove func(), err error) {
	name := entry.Name()
	if name == "" {
		return nil, errors.New("tagwire: a " + r.noun + " needs a name")
	}
	named := func(e T) bool { return e.Name() == name }

	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.ContainsFunc(r.view(), named) {
		return nil, fmt.Errorf("tagwire: %s %q is already registered", r.noun, name)
	}
	r.entries.Store(new(append(r.list(), entry)))
	return sync.OnceFunc(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.entries.Store(new(slices.DeleteFunc(r.list(), named)))
	}), nil
}

func (r *registry[T]) list() []T { return slices.Clone(r.view()) }

// view is list for a caller that modifies nothing.
func (r *registry[T]) view() []T {
	if entries := r.entries.Load(); entries != nil {
		return *entries
	}
	return nil
}
