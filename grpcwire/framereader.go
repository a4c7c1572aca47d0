package grpcwire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"math"
)

// A stream's RPC goes:
//
//  1. The server accepts the stream, and writes a number for it. Until then the client
//     has sent nothing, and can try another connection.
//  2. The client writes a request, messages and an end. The server writes a header,
//     messages and an end, or only an end.
//  3. A client that gives up sends a tagged message with the stream's number. Closing the
//     stream would not tell a handler that is not reading.
type frameKind byte

const (
	frameAccepted frameKind = 1 + iota
	frameRequest
	frameHeader
	frameMessage
	frameEnd // a client's is empty, and a server's is an outcome
)

const (
	// framePrefix is the size of a frame's kind and length.
	framePrefix = 5
	// readAhead is the largest frame that is read in place.
	readAhead = 4 << 10
	// maxUnproven is the memory that a frame gets on its length alone, unless its stream
	// has had a larger one. It gets up to growth times as much as has arrived.
	maxUnproven = 64 << 10
	growth      = 8
)

// frameReader reads a stream's frames, for one goroutine at a time.
type frameReader struct {
	in      *bufio.Reader
	held    *buffer // has the latest payload, if that was large
	largest int     // of the payloads that have arrived whole
}

func newFrameReader(stream io.Reader) frameReader {
	return frameReader{in: bufio.NewReaderSize(stream, readAhead)}
}

// next returns a frame, whose payload is valid until the next call of next or release.
// An error is the stream's own, or else a status that blames the frame.
func (r *frameReader) next(maxMessage int) (frameKind, []byte, error) {
	r.release()
	prefix, err := r.take(framePrefix)
	if err != nil {
		return 0, nil, err
	}
	kind, length := frameKind(prefix[0]), binary.LittleEndian.Uint32(prefix[1:])
	switch {
	case length > math.MaxInt32:
		err = errMalformed
	case kind == frameMessage:
		err = checkReceivedSize(int(length), maxMessage)
	default:
		err = checkMetadataSize(int(length))
	}
	if err != nil {
		return 0, nil, err
	}
	payload, err := r.take(int(length))
	return kind, payload, err
}

func (r *frameReader) take(size int) ([]byte, error) {
	if size <= readAhead {
		b, err := r.in.Peek(size)
		if err == nil {
			_, err = r.in.Discard(size)
		}
		return b, err
	}
	var got []byte
	for len(got) < size {
		have, want := len(got), size
		for want > max(maxUnproven, r.largest) && want/growth > have {
			want /= growth
		}
		larger := newBuffer(want)
		got = append(larger.bytes, got...)[:want]
		r.release()
		r.held = larger
		if _, err := io.ReadFull(r.in, got[have:]); err != nil {
			return nil, err
		}
	}
	r.largest = max(r.largest, size)
	return got, nil
}

func (r *frameReader) release() {
	r.held.free()
	r.held = nil
}

// fork returns a reader of what r has read ahead, and then of rest. It leaves r as it is.
func (r *frameReader) fork(rest io.Reader) frameReader {
	ahead, _ := r.in.Peek(r.in.Buffered())
	return newFrameReader(io.MultiReader(bytes.NewReader(ahead), rest))
}

// caughtUp reports whether no further frame is known to have arrived.
func (r *frameReader) caughtUp() bool { return r.in.Buffered() == 0 }
