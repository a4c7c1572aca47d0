package memh

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tagwire/tagwire/hwio"
)

// Table is one worker's regions, keys and staging buffers.
type Table struct {
	domains []hwio.Domain // immutable
	staging stagingPool

	// byAddress has the scopes that own a block. It is read without a lock, and
	// replaced under mu.
	byAddress atomic.Pointer[addressNode]
	// sawDevice says that some region has not been host memory.
	sawDevice atomic.Bool

	mu     sync.RWMutex
	byKey  map[KeyID]*scope // every scope, until it has ended
	closed bool
}

// NewTable returns an empty table. It caches registrations with those domains,
// so they must outlive it.
func NewTable(domains []hwio.Domain) *Table {
	return &Table{domains: slices.Clone(domains), byKey: make(map[KeyID]*scope)}
}

// Alloc returns a region of n zero bytes of page-aligned host memory. Peers on
// this host can map it, unless the system or the process's descriptor limit
// leaves only private memory.
func (t *Table) Alloc(n int, access hwio.Access) (*Region, error) {
	s, err := t.alloc(n, access)
	if err != nil {
		return nil, fmt.Errorf("tagwire: allocate %d bytes: %w", n, err)
	}
	return &Region{s}, nil
}

// maxAlloc is beyond any machine's memory, and keeps sums from overflowing.
const maxAlloc = 1 << 46

func (t *Table) alloc(n int, access hwio.Access) (*scope, error) {
	switch err := checkAccess(access); {
	case err != nil:
		return nil, err
	case n < 0:
		return nil, errors.New("the size is negative")
	case int64(n) > min(maxAlloc, hostMemory()):
		return nil, fmt.Errorf("%w: more than this host's memory, or its cgroup's limit", hwio.ErrTooLarge)
	}
	b := &block{domains: t.domains, memory: hwio.Memory{Kind: hwio.Host, Flags: hwio.Registrable}}
	if !b.allocShared(n, access) {
		if err := b.allocPrivate(n); err != nil {
			return nil, err
		}
	}
	s, err := t.own(b, access)
	if err != nil {
		return nil, errors.Join(err, b.free())
	}
	if p := b.plot; p != nil {
		p.owner.Store(s)
		usedArena.Store(p.arena)
		wary.Store(true)
	}
	return s, nil
}

// find returns a scope that owns a block, contains buf and satisfies accept, or nil. It
// may be another table's allocation, whose Close would unmap buf just the same.
func (t *Table) find(buf []byte, accept func(*scope) bool) *scope {
	if root := t.byAddress.Load(); root != nil {
		if s := root.find(spanOf(buf), accept); s != nil {
			return s
		}
	}
	if inArena(buf) {
		if p := usedArena.Load().plotOf(buf); p != nil {
			if s := p.owner.Load(); s != nil && s.block.contains(buf) && accept(s) {
				return s
			}
		}
	}
	return nil
}

// Register makes a region of buf, which must stay allocated until the region is
// closed. Memory that cannot be pinned is accepted, without hwio.Registrable.
func (t *Table) Register(buf []byte, access hwio.Access) (*Region, error) {
	s, err := t.register(slices.Clip(buf), access)
	if err != nil {
		return nil, fmt.Errorf("tagwire: register %d bytes: %w", len(buf), err)
	}
	return &Region{s}, nil
}

func (t *Table) register(buf []byte, access hwio.Access) (*scope, error) {
	if err := checkAccess(access); err != nil {
		return nil, err
	}
	if Closed(buf) {
		return nil, ErrRegionClosed
	}
	// A part of an allocated region must not outlive its mapping.
	if outer := t.byAddress.Load().find(spanOf(buf), (*scope).allocated); outer != nil {
		child := outer.child(outer.describe(buf), access)
		return child, t.insertScope(child)
	}
	b := &block{domains: t.domains}
	if err := b.classify(buf, access); err != nil {
		return nil, err
	}
	if b.memory.Kind != hwio.Host {
		t.sawDevice.Store(true)
		wary.Store(true)
	}
	s, err := t.own(b, access)
	if err != nil {
		return nil, errors.Join(err, b.free())
	}
	if pinner, ok := b.plugin.(hwio.HostPinner); ok && s.holds.enter() {
		defer s.holds.leave()
		t.staging.pin(pinner, t.domains)
	}
	return s, nil
}

func (s *scope) allocated() bool { return s.block.unmap != nil }

// own adds a scope for the whole of b.
func (t *Table) own(b *block, access hwio.Access) (*scope, error) {
	s := &scope{table: t, block: b, memory: b.memory, key: newKey(b.memory, access, b.memory.Segment != nil)}
	return s, t.insertScope(s)
}

func (t *Table) insertScope(s *scope) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch p := s.parent; {
	case t.closed:
		return fmt.Errorf("worker is %w", hwio.ErrClosed)
	case p == nil:
		t.byAddress.Store(t.byAddress.Load().with(s))
	case !p.holds.open():
		return ErrRegionClosed
	case p.children == nil:
		p.children = map[*scope]struct{}{s: {}}
	default:
		p.children[s] = struct{}{}
	}
	t.byKey[s.key.id] = s
	return nil
}

// unlist comes before the block is freed, since its addresses may be reused.
func (t *Table) unlist(s *scope) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.parent == nil {
		t.byAddress.Store(t.byAddress.Load().without(s))
	} else {
		delete(s.parent.children, s)
	}
}

// forget comes after the block is freed, so that Close waits for that.
func (t *Table) forget(s *scope) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byKey, s.key.id)
}

// Close is Shutdown with no deadline.
func (t *Table) Close() error { return t.Shutdown(context.Background()) }

// Shutdown closes every region, waiting for their holds, and the staging pool. That is
// unpinned first, while the regions keep their devices' contexts alive. A region that
// another table still holds when ctx ends is freed later, but has done with the domains.
func (t *Table) Shutdown(ctx context.Context) error {
	t.mu.Lock()
	t.closed = true
	scopes := slices.Collect(maps.Values(t.byKey))
	t.mu.Unlock()

	err := t.staging.close()
	left := 0
	for _, s := range scopes {
		switch {
		case s.parent != nil: // it ends with that
		case s.drain(ctx.Done()):
			err = errors.Join(err, s.end())
		default:
			err = errors.Join(err, s.block.dropPins())
			left++
			go func() { _ = s.end() }() // nobody is left to tell
		}
	}
	if left > 0 {
		err = errors.Join(err, fmt.Errorf("tagwire: closed while holds or another worker's operations were using %d of its regions: %w", left, context.Cause(ctx)))
	}
	return err
}
