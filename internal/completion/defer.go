package completion

// These are not methods of Bell, which plug-ins see: nothing would catch a panic in their work.

// Defer has this goroutine run f later: at the latest, once it has left the CQ to others, who may
// by then have closed b's source. It is for a call that wakes a peer, which often takes this core.
// If Defer reports false, as it does for a second call, the caller should do the work now.
func Defer(b *Bell, f func()) bool {
	if !b.defers || b.cq.deferred != nil {
		return false
	}
	b.cq.deferred = f
	return true
}

// StopDeferring comes before b's source is shared with goroutines that are not using its CQ.
func StopDeferring(b *Bell) { b.defers = false }

// AllowDefer lets the sources that are added from now on defer. Whoever uses the CQ must then
// call TakeDeferred before it stops, and run the result.
func (cq *CQ) AllowDefer() { cq.defers = true }

// HasDeferred reports whether TakeDeferred would return a function.
func (cq *CQ) HasDeferred() bool { return cq.deferred != nil }

// TakeDeferred returns the function that has been deferred, or nil.
func (cq *CQ) TakeDeferred() (f func()) {
	f, cq.deferred = cq.deferred, nil
	return f
}
