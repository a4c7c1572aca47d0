package actorwire

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/tagwire/tagwire/internal/printable"
)

// Codec carries messages that are neither protobuf nor []byte. Both nodes need it. Its
// methods run on many goroutines at once, and an error or a panic fails one message.
type Codec interface {
	// Encode appends the message's bytes to buf, and names its type.
	Encode(buf []byte, message any) (data []byte, typeName string, err error)
	// Decode makes the message again. It must not keep data.
	Decode(typeName string, data []byte) (any, error)
}

// encoding says how a payload was made.
type encoding uint8

const (
	encodingBytes encoding = iota
	encodingProtobuf
	encodingPlugged
)

// codec is the built-in encodings, and the program's.
type codec struct {
	plugged Codec    // may be nil
	types   sync.Map // of *protobufType, by name: the registry has a lock
}

// encode sets r's type and payload, which is in *buf or in the message.
func (c *codec) encode(r *record, message any, buf *[]byte) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
		if err != nil {
			err = fmt.Errorf("cannot encode %T: %w", message, err)
		}
	}()
	switch m := message.(type) {
	case []byte:
		r.encoding, r.payload, r.borrowed = encodingBytes, m, true
		return nil
	case proto.Message:
		reflected := m.ProtoReflect()
		r.encoding, r.typeName = encodingProtobuf, string(reflected.Descriptor().FullName())
		if r.payload, err = marshal((*buf)[:0], reflected); cap(r.payload) <= maxBatch {
			*buf = r.payload
		}
		r.borrowed = cap(r.payload) <= maxBatch
		return err
	}
	if c.plugged == nil {
		return errors.New("it is neither protobuf nor []byte, and the node has no codec")
	}
	if cap(*buf) == 0 { // it keeps this one, since Encode may return memory of the message's
		*buf = make([]byte, 0, batchSize)
	}
	r.encoding, r.borrowed = encodingPlugged, true
	r.payload, r.typeName, err = c.plugged.Encode((*buf)[:0], message)
	return err
}

// decoder decodes on one goroutine.
type decoder struct {
	*codec
	last *protobufType
}

// decode returns r's message, which shares no memory with it.
func (d *decoder) decode(r *record) (message any, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
		if err != nil {
			err = fmt.Errorf("cannot decode %q: %w", printable.Of(r.typeName), err)
		}
	}()
	switch r.encoding {
	case encodingBytes:
		return bytes.Clone(r.payload), nil
	case encodingProtobuf:
		if d.last == nil || d.last.name != r.typeName {
			if d.last, err = d.protobufType(r.typeName); err != nil {
				return nil, err
			}
		}
		return d.last.unmarshal(r.payload)
	case encodingPlugged:
		if d.plugged == nil {
			return nil, errors.New("the node has no codec")
		}
		if message, err = d.plugged.Decode(r.typeName, r.payload); message == nil && err == nil {
			err = errors.New("the codec returned nil")
		}
		return message, err
	}
	return nil, fmt.Errorf("unknown encoding %d", r.encoding)
}
