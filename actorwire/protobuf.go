package actorwire

import (
	"errors"
	"reflect"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/runtime/protoiface"
)

// Generated messages have methods of their own, and package proto's way to those shows in
// the time of a small message. So they are called directly, where they exist.

// marshal is proto.MarshalOptions.MarshalAppend, for an empty buf.
func marshal(buf []byte, m protoreflect.Message) ([]byte, error) {
	methods := m.ProtoMethods()
	if methods == nil || methods.Size == nil || methods.Marshal == nil || methods.CheckInitialized == nil {
		return proto.MarshalOptions{}.MarshalAppend(buf, m.Interface())
	}
	if _, err := methods.CheckInitialized(protoiface.CheckInitializedInput{Message: m}); err != nil {
		return buf, err
	}
	buf = slices.Grow(buf, methods.Size(protoiface.SizeInput{Message: m}).Size)
	out, err := methods.Marshal(protoiface.MarshalInput{Message: m, Buf: buf, Flags: protoiface.MarshalUseCachedSize})
	return out.Buf, err
}

// protobufType decodes the messages of one type.
type protobufType struct {
	name      string
	found     protoreflect.MessageType
	generated reflect.Type        // its struct, or nil
	methods   *protoiface.Methods // if it has that
}

func (c *codec) protobufType(name string) (*protobufType, error) {
	if t, ok := c.types.Load(name); ok {
		return t.(*protobufType), nil
	}
	found, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(name))
	if err != nil {
		return nil, errors.New("this program has no such protobuf type")
	}
	t := &protobufType{name: name, found: found}
	// A nil pointer can describe only generated code.
	zero, methods := reflect.ValueOf(found.Zero().Interface()), found.New().ProtoMethods()
	if zero.Kind() == reflect.Pointer && zero.IsNil() && methods != nil && methods.Unmarshal != nil {
		t.generated, t.methods = zero.Type().Elem(), methods
	}
	c.types.Store(name, t)
	return t, nil
}

func (t *protobufType) unmarshal(data []byte) (any, error) {
	if t.generated == nil {
		m := t.found.New().Interface()
		return m, proto.Unmarshal(data, m)
	}
	message := reflect.New(t.generated).Interface()
	m := message.(proto.Message)
	out, err := t.methods.Unmarshal(protoiface.UnmarshalInput{
		Message: m.ProtoReflect(), Buf: data, Flags: protoiface.UnmarshalCheckRequired,
		Resolver: protoregistry.GlobalTypes, Depth: protowire.DefaultRecursionLimit,
	})
	if err == nil && out.Flags&protoiface.UnmarshalInitialized == 0 {
		err = proto.CheckInitialized(m)
	}
	return message, err
}
