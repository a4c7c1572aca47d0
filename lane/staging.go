package lane

// maxLaneBounces bounds the staging buffers of one lane, so that a stopped peer
// cannot hold the worker's whole pool. Past it, stripes wait in order.
const maxLaneBounces = 4

// bounceFreed tells a lane that the pool may have a buffer for a waiting stripe.
type bounceFreed struct{ stripe *stripe }

// awaitBounce gets a stripe a staging buffer, now or later, and then fills it.
func (l *Lane) awaitBounce(g *stripe) {
	if l.staged == maxLaneBounces {
		l.unstaged.Push(&g.queue)
		return
	}
	l.staged++
	g.hasSlot = true
	l.takeBounce(g)
}

func (l *Lane) takeBounce(g *stripe) {
	if !g.hasSlot { // it finished while it waited
		return
	}
	if g.bounce = l.Memory.TakeBounceBuffer(func() { l.ref.Tell(bounceFreed{g}) }); g.bounce != nil {
		l.copy(g)
	}
}

// freeBounce gives back what a stripe has of the pool, and lets the next stripe ask.
func (l *Lane) freeBounce(g *stripe) {
	if !g.hasSlot {
		return
	}
	if g.bounceReg != nil {
		l.deregisterBounce(g)
	}
	if g.bounce != nil {
		g.bounce.Free()
	}
	g.hasSlot, g.bounce, g.staged, g.bounceReg = false, nil, nil, nil
	if l.unstaged.Len() == 0 {
		l.staged--
		return
	}
	next := l.unstaged.Pop()
	next.hasSlot = true
	l.ref.Tell(bounceFreed{next})
}
