package memh

import "sync/atomic"

// refCount counts the holds on some memory, and lets its closer wait for them.
//
//	open -> draining (shut, with holds left) -> drained
type refCount struct {
	state   atomic.Int64  // holds, with refsShut
	drained chan struct{} // made before refsShut is set
}

const refsShut = 1 << 62

// enter adds a hold while the count is open.
func (g *refCount) enter() bool {
	for {
		state := g.state.Load()
		if state&refsShut != 0 {
			return false
		}
		if g.state.CompareAndSwap(state, state+1) {
			return true
		}
	}
}

// join adds a hold unless the count has drained.
func (g *refCount) join() bool {
	for {
		state := g.state.Load()
		if state == refsShut {
			return false
		}
		if g.state.CompareAndSwap(state, state+1) {
			return true
		}
	}
}

func (g *refCount) leave() {
	if g.state.Add(-1) == refsShut {
		close(g.drained)
	}
}

// shut may be called once. Drained is then closed when the last hold has left.
func (g *refCount) shut() {
	g.drained = make(chan struct{})
	if g.state.Or(refsShut) == 0 {
		close(g.drained)
	}
}

func (g *refCount) open() bool    { return g.state.Load()&refsShut == 0 }
func (g *refCount) retired() bool { return g.state.Load() == refsShut }
