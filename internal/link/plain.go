package link

// PlainConn is a connection with short cuts for one plain frame, whose header has
// only Kind and A. They let a small message go between a caller's buffer and a
// ring in one call. Shared memory has them.
type PlainConn interface {
	// PostPlain posts the frame, or does nothing and leaves it to Post.
	PostPlain(kind uint8, a uint64, payload []byte) bool
	// PeekPlain returns the next frame if it is plain and of that kind, and otherwise
	// a nil payload. It waits for a frame for up to spins loads.
	PeekPlain(kind uint8, spins int) (a uint64, payload []byte)
	// SkipPlain consumes the frame that PeekPlain returned, of size bytes.
	SkipPlain(size int)
}
