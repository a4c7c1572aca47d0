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
	stream  *tagwire.Stream
	reading sync.Mutex  // held for the whole of a read of stream
	isCut   atomic.Bool // set before such a read is interrupted
	cutting sync.Once
	rest    bytes.Reader // set by cutting
}

func (r *remainder) Read(p []byte) (n int, err error) {
	r.reading.Lock()
	if !r.isCut.Load() {
		n, err = r.stream.Read(p)
	}
	r.reading.Unlock()
	if n > 0 || !r.isCut.Load() {
		return n, err
	}
	r.cut()
	return r.rest.Read(p)
}

// cut may run beside Read. Once it has returned, the stream can be closed.
func (r *remainder) cut() {
	r.cutting.Do(func() {
		r.isCut.Store(true)
		_ = r.stream.SetReadDeadline(time.Unix(1, 0)) // a stream that refuses is closed, and has no reader
		r.reading.Lock()
		defer r.reading.Unlock()
		_ = r.stream.SetReadDeadline(time.Time{})
		rest := make([]byte, r.stream.Buffered())
		n, _ := io.ReadFull(r.stream, rest) // the RPC's end has a cause already
		r.rest.Reset(rest[:n])
	})
}
