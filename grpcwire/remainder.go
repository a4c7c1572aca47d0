package grpcwire

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tagwire/tagwire"
)

// remainder reads a stream until it is cut off, and then the bytes that had arrived.
// gRPC's clients get those however their RPC ends, and closing a stream drops them.
type remainder struct {
	stream       *tagwire.Stream
	isCut        atomic.Bool // set before a read is interrupted
	interrupting sync.Once

	// The reader owns these.
	saved bool
	rest  bytes.Reader
}

func (r *remainder) Read(p []byte) (int, error) {
	if !r.isCut.Load() {
		if n, err := r.stream.Read(p); n > 0 || !r.isCut.Load() {
			return n, err
		}
	}
	r.save()
	return r.rest.Read(p)
}

// cut may run beside Read, which waits no more.
func (r *remainder) cut() {
	r.interrupting.Do(func() {
		r.isCut.Store(true)
		_ = r.stream.SetReadDeadline(time.Unix(1, 0)) // a stream that refuses is closed, and has no reader
	})
}

// save must not run beside Read. Once it has returned, the stream can be closed.
func (r *remainder) save() {
	if r.saved {
		return
	}
	r.cut() // or one that is under way could set the deadline again
	_ = r.stream.SetReadDeadline(time.Time{})
	rest := make([]byte, r.stream.Buffered())
	n, _ := io.ReadFull(r.stream, rest) // the RPC's end has a cause already
	r.rest.Reset(rest[:n])
	r.saved = true
}
