package actors

import (
	"context"
	"fmt"
	"maps"
	"runtime/pprof"
	"slices"
	"sync"

	"github.com/tagwire/tagwire/internal/completion"
)

// PoolOptions shape a [Pool].
type PoolOptions struct {
	Name string // labels the goroutines in profiles
	CQs  int    // shared CQs, at least 1
	// Dedicated gives every actor a private CQ.
	Dedicated bool
	// BusyPoll keeps every CQ that has sources from sleeping, other than bulk ones.
	BusyPoll bool
	// Clock, if not nil, replaces real time. The pool then starts no goroutines,
	// and its CQs run only in callers and in CQ.Step.
	Clock Clock
}

// Pool makes the CQs of one worker and binds actors to them. It is safe from
// any goroutine.
type Pool struct {
	name      string
	dedicated bool
	busyPoll  bool
	clock     Clock
	fakeTime  bool
	shared    []*CQ
	group     *Group

	goroutines sync.WaitGroup

	mu     sync.Mutex
	next   int         // round robin over shared
	bulk   map[int]*CQ // by lane index
	live   map[*CQ]int // each one's serial number
	serial int
}

// NewPool starts the shared CQs.
func NewPool(opts PoolOptions) (*Pool, error) {
	p := &Pool{
		name: opts.Name, dedicated: opts.Dedicated, busyPoll: opts.BusyPoll,
		clock: opts.Clock, fakeTime: opts.Clock != nil,
		bulk: make(map[int]*CQ), live: make(map[*CQ]int),
	}
	if !p.fakeTime {
		p.clock = realClock{}
	}
	for !p.dedicated && len(p.shared) < opts.CQs {
		cq, err := p.newCQ(shared)
		if err != nil {
			p.Close()
			return nil, err
		}
		p.shared = append(p.shared, cq)
	}
	if len(p.shared) == 1 {
		p.group = p.shared[0].Group()
	} else {
		p.group = &Group{cqs: p.shared, pacer: pacer{busyPoll: p.busyPoll, dedicated: p.yieldsProcessors()}}
	}
	return p, nil
}

// Group returns the group for results that may come from any shared CQ.
func (p *Pool) Group() *Group { return p.group }

// Shared returns an address on the next shared CQ.
func (p *Pool) Shared() (*Ref, error) {
	return p.place(func() (*CQ, error) {
		p.next++
		return p.shared[p.next%len(p.shared)], nil
	})
}

// Beside returns an address on the same CQ as r.
func (p *Pool) Beside(r *Ref) (*Ref, error) {
	return p.place(func() (*CQ, error) { return r.cq, nil })
}

// Bulk returns an address on the private CQ that serves lanes with that index,
// which starts on first use.
func (p *Pool) Bulk(lane int) (*Ref, error) {
	return p.place(func() (cq *CQ, err error) {
		if cq = p.bulk[lane]; cq == nil {
			cq, err = p.newCQ(bulk)
			p.bulk[lane] = cq
		}
		return cq, err
	})
}

// Copy returns an address on the private CQ that serves copy lanes, which starts on
// first use.
func (p *Pool) Copy() (*Ref, error) { return p.Bulk(copyIndex) }

// copyIndex is no lane's.
const copyIndex = -1

// place binds a new address to the CQ that choose picks, unless every actor is
// to have its own.
func (p *Pool) place(choose func() (*CQ, error)) (*Ref, error) {
	if p.dedicated {
		choose = func() (*CQ, error) { return p.newCQ(dedicated) }
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	cq, err := choose()
	if err != nil {
		return nil, err
	}
	return &Ref{cq: cq, ownsCQ: p.dedicated}, nil
}

// CQs lists the live CQs, oldest first.
func (p *Pool) CQs() []*CQ {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.SortedFunc(maps.Keys(p.live), func(a, b *CQ) int { return p.live[a] - p.live[b] })
}

// Close stops every CQ and waits for its goroutines. The actors must have
// stopped, and the caller must hold no turn.
func (p *Pool) Close() {
	for _, cq := range p.CQs() {
		cq.stop()
	}
	p.goroutines.Wait()
}

// role is what a CQ is for. All but shared ones are private.
type role uint8

const (
	shared role = iota
	bulk
	dedicated
)

// busySources is how many sources a busy-polled CQ never arms. Any more would slow
// each poll by more than their doorbells cost.
const busySources = 64

// newCQ needs p.mu, unless the pool is still being made.
func (p *Pool) newCQ(role role) (*CQ, error) {
	hw, err := completion.NewCQ()
	if err != nil {
		return nil, fmt.Errorf("making a completion queue: %w", err)
	}
	cq := &CQ{hw: hw, pool: p}
	private := role != shared
	cq.private.Store(private)
	if !private {
		hw.AllowDefer() // a private one has no callers to make way for
		cq.group.cqs = []*CQ{cq}
	}
	d := &cq.pollers
	d.channelPoller.wake, d.progress.wake = make(chan struct{}, 1), make(chan struct{}, 1)
	d.progress.pacer.pinned = true
	if p.yieldsProcessors() {
		d.progress.pacer.dedicated, cq.group.pacer.dedicated = true, true
	}
	if p.busyPoll && role != bulk {
		hw.KeepPolling(busySources)
		d.watchdog.hurried.Store(true)
		for _, pacer := range []*pacer{&cq.group.pacer, &d.caller.pacer, &d.channelPoller.pacer, &d.progress.pacer} {
			pacer.busyPoll = true
		}
	}
	p.serial++
	p.live[cq] = p.serial
	if p.fakeTime {
		return cq, nil
	}

	d.watchdog.init(cq.checkCallers)
	d.spent.Store(true)
	d.progress.start()
	if !private {
		p.goLabelled("feeder", cq.runChannelPoller)
	}
	p.goLabelled("progress", func() {
		cq.runProgress()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.live, cq)
	})
	return cq, nil
}

func (p *Pool) goLabelled(role string, body func()) {
	labels := pprof.Labels("tagwire.worker", p.name, "tagwire.role", role)
	p.goroutines.Go(func() {
		pprof.Do(context.Background(), labels, func(context.Context) { body() })
	})
}
