package grpcwire

import (
	"encoding/binary"
	"math"
	"time"

	"google.golang.org/grpc/metadata"
)

// request starts an RPC. It is the header of a call, or the first frame of a stream.
type request struct {
	method     string
	subtype    string // names the codec; empty for protobuf
	compressor string // of the messages in both directions; empty for none
	authority  string
	userAgent  string
	maxReply   int           // the client's limit on a message
	timeout    time.Duration // 0 for none, and in a call, which has its own
	md         metadata.MD
}

func (r *request) append(b []byte) []byte {
	for _, text := range [...]string{r.method, r.subtype, r.compressor, r.authority, r.userAgent} {
		b = appendText(b, text)
	}
	b = appendNumber(b, max(r.maxReply, 0))
	b = binary.AppendUvarint(b, uint64(r.timeout))
	return appendMetadata(b, r.md)
}

// parse keeps no reference to b.
func (r *request) parse(b []byte) error {
	f := fields{rest: string(b)}
	r.method, r.subtype, r.compressor, r.authority, r.userAgent = f.text(), f.text(), f.text(), f.text(), f.text()
	r.maxReply = f.number()
	r.timeout = time.Duration(min(f.uint64(), math.MaxInt64))
	r.md = f.metadata()
	return f.end()
}

func (r *request) contentType() string {
	if r.subtype == "" {
		return "application/grpc"
	}
	return "application/grpc+" + r.subtype
}
