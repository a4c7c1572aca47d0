package actors

// Linger polls for f as Wait does, for as long as that pays, but never parks. It
// reports whether f has resolved. It is for a goroutine that would rather end than
// sleep, and which has subscribed, so that the channel poller takes over from it.
func Linger[T any](f Future[T]) bool {
	return Resolved(f) || f.c.group.spin(&f.c.signal) == spinWon
}

// YieldToPeer lets a peer that shares this core run, briefly, for f's sake. It does nothing
// unless that is how the last result came.
func YieldToPeer[T any](f Future[T]) {
	if !Resolved(f) && f.c.group.sharesCore.Load() {
		f.c.group.yieldFor(f.c.resolved)
	}
}

// Resolved reports whether Wait would return at once.
func Resolved[T any](f Future[T]) bool { return f.c == nil || f.c.resolved() }
