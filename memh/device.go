package memh

import (
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/tagwire/tagwire/hwio"
)

// Allocation returns what a plug-in knows h as, or nil.
func (h *BufferRef) Allocation() hwio.Allocation {
	if h.block == nil {
		return nil
	}
	return h.block.plugin
}

// NeedsFlush reports whether RDMA into h must be followed by [BufferRef.FlushWrites].
func (h *BufferRef) NeedsFlush() bool {
	f, ok := h.Allocation().(hwio.WriteFlusher)
	return ok && f.NeedsFlush()
}

// FlushWrites lets h's device see what RDMA has written to it.
func (h *BufferRef) FlushWrites() error {
	flush := func(_, _ []byte) error {
		if !h.NeedsFlush() {
			return nil
		}
		return h.block.plugin.(hwio.WriteFlusher).FlushWrites()
	}
	if err := contained(flush, nil, nil); err != nil {
		return fmt.Errorf("flush writes to %s memory: %w", h.Kind, err)
	}
	return nil
}

// OnFree arranges for f to run when the region that h lies in closes: after its last
// hold, and before Close returns. Stop does not wait for a call that has begun.
func (h *BufferRef) OnFree(f func()) (stop func()) {
	b := h.block
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.hooks == nil {
		b.hooks = make(map[*func()]struct{})
	}
	b.hooks[&f] = struct{}{}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.hooks, &f)
	}
}

// runHooks runs them side by side, since each may wait for a peer.
func (b *block) runHooks() {
	b.mu.Lock()
	hooks := b.hooks
	b.hooks = nil
	b.mu.Unlock()

	var running sync.WaitGroup
	for f := range hooks {
		running.Go(*f)
	}
	running.Wait()
}

// pinnedBy is a staging buffer, and the type of the allocations that it is pinned for.
type pinnedBy struct {
	buffer *block
	plugin reflect.Type
}

// pin makes every staging buffer, and has a plug-in pin them unless it has. Those
// that it cannot pin still work, at less speed.
func (p *stagingPool) pin(pinner hwio.HostPinner, domains []hwio.Domain) {
	p.pinning.Lock()
	defer p.pinning.Unlock()
	for i := range maxBounces {
		b := p.buffer(i, domains)
		if b == nil {
			return
		}
		unpin, err := pinner.PinHost(b.memory.Bytes)
		if err != nil || unpin == nil {
			return
		}
		if p.unpins == nil {
			p.unpins = make(map[pinnedBy]func() error)
		}
		p.unpins[pinnedBy{b, reflect.TypeOf(pinner)}] = unpin // an earlier one has lapsed
	}
}

// buffer returns the buffer of that index, which may be the next to make, or nil after close.
func (p *stagingPool) buffer(i int, domains []hwio.Domain) *block {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil
	}
	if i == len(p.all) {
		p.idle = append(p.idle, p.grow(domains))
	}
	return p.all[i]
}

func (p *stagingPool) unpin() (err error) {
	p.pinning.Lock()
	defer p.pinning.Unlock()
	for _, unpin := range p.unpins {
		err = errors.Join(err, unpin())
	}
	p.unpins = nil
	return err
}
