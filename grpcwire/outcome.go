package grpcwire

import (
	"encoding/binary"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"
)

// outcome ends an RPC. It is the tail of a call's reply, or the last frame of a stream.
type outcome struct {
	flags   int            // only in a reply
	header  metadata.MD    // only in a reply
	status  *status.Status // nil is OK
	trailer metadata.MD
}

const (
	hasMessage  = 1 << iota // what comes before the outcome is a message, even if it is empty
	hasHeader               // the server sent a header, even if it is empty
	refused                 // the server is stopping, and has not run the RPC
	needsStream             // the method is not unary or there are too many calls, and it has not run
)

// append replaces an outcome that is over the limit with one that says so.
func (o *outcome) append(b []byte) []byte {
	start := len(b)
	b = appendNumber(b, o.flags)
	b = appendMetadata(b, o.header)
	b = appendStatus(b, o.status)
	b = appendMetadata(b, o.trailer)
	if err := checkMetadataSize(len(b) - start); err != nil {
		return (&outcome{status: status.Convert(err)}).append(b[:start])
	}
	return b
}

// parse keeps no reference to b.
func (o *outcome) parse(b []byte) error {
	if err := checkMetadataSize(len(b)); err != nil {
		return err
	}
	f := fields{rest: string(b)}
	o.flags, o.header, o.status, o.trailer = f.number(), f.metadata(), f.status(), f.metadata()
	return f.end()
}

// appendReply makes a reply of the message in b. The outcome goes last, so that a large
// message need not move.
func (o *outcome) appendReply(b []byte) []byte {
	size := len(b)
	b = o.append(b)
	return binary.LittleEndian.AppendUint32(b, uint32(len(b)-size))
}

// parseReply returns the part of b that is the message.
func (o *outcome) parseReply(b []byte) (message []byte, err error) {
	end := len(b) - 4
	if end < 0 || uint64(binary.LittleEndian.Uint32(b[end:])) > uint64(end) {
		return nil, errMalformed
	}
	start := end - int(binary.LittleEndian.Uint32(b[end:]))
	return b[:start], o.parse(b[start:end])
}

func appendStatus(b []byte, s *status.Status) []byte {
	b = binary.AppendUvarint(b, uint64(s.Code()))
	if s.Code() == codes.OK {
		return b
	}
	p := s.Proto()
	b = appendNumber(appendText(b, p.Message), len(p.Details))
	for _, detail := range p.Details {
		b = appendText(appendText(b, detail.GetTypeUrl()), string(detail.GetValue()))
	}
	return b
}

func (f *fields) status() *status.Status {
	code := codes.Code(f.number())
	if code == codes.OK {
		return nil
	}
	p := status.New(code, strings.ToValidUTF8(f.text(), "\uFFFD")).Proto()
	for n := f.count(); n > 0 && !f.broken; n-- {
		p.Details = append(p.Details, &anypb.Any{TypeUrl: f.text(), Value: []byte(f.text())})
	}
	return status.FromProto(p)
}

// statusOf is a handler's error as its client will see it.
func statusOf(err error) *status.Status {
	if s, ok := status.FromError(err); ok {
		return s
	}
	return status.FromContextError(err)
}
