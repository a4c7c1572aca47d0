package grpcwire

import (
	"bytes"
	"errors"
	"io"
	"math"
	"runtime/debug"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/status"

	"github.com/tagwire/tagwire"
)

// format turns one RPC's messages into bytes and back. Its errors are statuses, with the
// codes that gRPC gives, and its words where programs are known to look for them.
type format struct {
	codec            codec
	compressor       encoding.Compressor // or nil
	maxSend, maxRecv int
}

// encode returns a buffer that the caller owns. Regions may be nil.
func (f *format) encode(message any, regions *regionPool) (b *buffer, err error) {
	if f.compressor != nil {
		regions = nil
	}
	if message == nil {
		b = newBuffer(0)
	} else if b, err = f.marshal(message, regions); errors.Is(err, tagwire.ErrClosed) {
		return nil, status.Error(codes.Unavailable, err.Error())
	} else if err != nil {
		return nil, status.Errorf(codes.Internal, "grpc: error while marshaling: %v", err)
	}
	if f.compressor != nil {
		if b, err = f.compress(b); err != nil {
			return nil, status.Errorf(codes.Internal, "grpc: error while compressing: %v", err)
		}
	}
	if size, limit := len(b.bytes), min(f.maxSend, math.MaxInt32); size > limit {
		b.free()
		return nil, status.Errorf(codes.ResourceExhausted, "grpc: trying to send message larger than max (%d vs. %d)", size, limit)
	}
	return b, nil
}

func (f *format) marshal(message any, regions *regionPool) (_ *buffer, err error) {
	if regions != nil {
		defer regions.endAccess(debug.SetPanicOnFault(true), &err)
	}
	return f.codec.marshal(message, regions)
}

// decode keeps no reference to data.
func (f *format) decode(data []byte, message any) error {
	if err := checkReceivedSize(len(data), f.maxRecv); err != nil {
		return err
	}
	if f.compressor != nil {
		plain := newBuffer(len(data))
		defer plain.free()
		if err := f.decompress(plain, data); err != nil {
			return status.Errorf(codes.Internal, "grpc: failed to decompress the received message: %v", err)
		}
		if data = plain.bytes; len(data) > f.maxRecv {
			return status.Errorf(codes.ResourceExhausted, "grpc: received message after decompression larger than max %d", f.maxRecv)
		}
	}
	if err := f.codec.unmarshal(data, message); err != nil {
		return status.Errorf(codes.Internal, "grpc: failed to unmarshal the received message: %v", err)
	}
	return nil
}

// compress frees plain.
func (f *format) compress(plain *buffer) (*buffer, error) {
	defer plain.free()
	packed := newBuffer(len(plain.bytes))
	w, err := f.compressor.Compress(packed)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(plain.bytes)
	return packed, errors.Join(err, w.Close())
}

// decompress stops one byte past the limit.
func (f *format) decompress(plain *buffer, data []byte) error {
	r, err := f.compressor.Decompress(bytes.NewReader(data))
	if err != nil {
		return err
	}
	if closer, ok := r.(io.Closer); ok {
		defer closer.Close()
	}
	_, err = io.Copy(plain, io.LimitReader(r, int64(min(f.maxRecv, math.MaxInt32))+1))
	return err
}

// checkReceivedSize also refuses what no sender may send, however high the limit.
func checkReceivedSize(size, limit int) error {
	if limit = min(limit, math.MaxInt32); size > limit {
		return status.Errorf(codes.ResourceExhausted, "grpc: received message larger than max (%d vs. %d)", size, limit)
	}
	return nil
}
