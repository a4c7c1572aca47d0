package grpcwire

import (
	"fmt"
	"math/bits"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/tagwire/tagwire"
)

// regionPool lends a connection's large messages memory that its peer can map. The peer
// then takes one in a single copy, with no need for this side to be running meanwhile.
// Connections do not share a pool, since a peer sees the whole of a region.
//
// A nil pool has no regions. Every method is safe from any goroutine.
type regionPool struct {
	worker *tagwire.Worker
	ep     *tagwire.Endpoint // ends before the worker frees the regions

	mu    sync.Mutex
	idle  []*tagwire.Region
	count int         // idle or lent; at most maxRegions
	used  bool        // since trim last ran
	timer *time.Timer // runs trim; nil while there have been no large messages of late
}

// newRegionPool returns nil for a peer that could not map a region.
func newRegionPool(w *tagwire.Worker, ep *tagwire.Endpoint) *regionPool {
	if lanes := ep.Lanes(); len(lanes) == 0 || lanes[0].Transport != "shm" {
		return nil
	}
	return &regionPool{worker: w, ep: ep}
}

// newBuffer is the function of that name, but in a region where that pays. Such a buffer
// grows only by append, and touching it faults once the worker has closed: see endAccess.
func (p *regionPool) newBuffer(size int) *buffer {
	if p != nil && size > maxInHeap && size <= 1<<maxBufferLog {
		if region := p.take(size + bufferSlack); region != nil {
			if memory := region.Bytes(); memory != nil {
				return &buffer{bytes: memory[:0], pool: p, region: region}
			}
			p.put(region)
		}
	}
	return newBuffer(size)
}

// endAccess is deferred, with the result of debug.SetPanicOnFault(true), by a function that
// touches a region. It makes an error of the worker's closing meanwhile.
func (p *regionPool) endAccess(panickedOnFault bool, err *error) {
	debug.SetPanicOnFault(panickedOnFault)
	reason := recover()
	if _, fault := reason.(interface{ Addr() uintptr }); fault && p.ep.Err() != nil {
		*err = fmt.Errorf("grpcwire: worker %w", tagwire.ErrClosed)
	} else if reason != nil {
		panic(reason)
	}
}

// take returns nil if ordinary memory will have to do.
func (p *regionPool) take(size int) *tagwire.Region {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used = true
	if p.timer == nil { // a region costs more than it saves on one message
		p.timer = time.AfterFunc(regionIdleTime, p.trim)
		return nil
	}
	if i := slices.IndexFunc(p.idle, func(r *tagwire.Region) bool { return r.Len() >= size }); i >= 0 {
		region := p.idle[i]
		p.idle = slices.Delete(p.idle, i, i+1)
		return region
	}
	p.closeIdle() // they are too small
	if p.count == maxRegions {
		return nil
	}
	region, err := p.worker.Alloc(1<<bits.Len(uint(size-1)), tagwire.Local)
	if err != nil {
		return nil
	}
	p.count++
	return region
}

func (p *regionPool) put(region *tagwire.Region) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle = append(p.idle, region); p.timer == nil { // the endpoint has ended
		p.closeIdle()
	}
}

// trim frees the regions once large messages have stopped. After the endpoint's end it
// waits for none, since one whose memory faulted never comes back.
func (p *regionPool) trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	ended := p.ep.Err() != nil
	if ended || !p.used {
		p.closeIdle()
	}
	if !ended && (p.used || p.count > 0) {
		p.timer.Reset(regionIdleTime)
	} else {
		p.timer = nil
	}
	p.used = false
}

// closeIdle needs the lock.
func (p *regionPool) closeIdle() {
	for _, region := range p.idle {
		_ = region.Close() // nothing is using it
	}
	p.count -= len(p.idle)
	p.idle = nil
}
