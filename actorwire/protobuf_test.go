package actorwire

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// namePart has two required fields.
type namePart = descriptorpb.UninterpretedOption_NamePart

func TestATypeThatIsNotGeneratedIsDecodedToo(t *testing.T) {
	want := wrapperspb.String("text")
	data, err := marshal(nil, want.ProtoReflect())
	require.NoError(t, err)
	dynamic := protobufType{found: dynamicpb.NewMessageType(want.ProtoReflect().Descriptor())}
	got, err := dynamic.unmarshal(data)
	require.NoError(t, err)
	again, err := marshal(nil, got.(*dynamicpb.Message))
	require.NoError(t, err)
	require.Equal(t, data, again)
}

func TestProtobufIsEncodedAndDecodedAsByPackageProto(t *testing.T) {
	nested, err := structpb.NewList([]any{"a", []any{1.5, []any{true}}})
	require.NoError(t, err)
	for name, m := range map[string]proto.Message{
		"flat":             wrapperspb.Bytes(make([]byte, 300)),
		"nested":           nested,
		"nil":              (*wrapperspb.StringValue)(nil),
		"dynamic":          dynamicpb.NewMessage(nested.ProtoReflect().Descriptor()),
		"invalid UTF-8":    wrapperspb.String("\xff"),
		"required":         &namePart{NamePart: new("a"), IsExtension: new(true)},
		"required missing": &namePart{NamePart: new("a")},
	} {
		t.Run(name, func(t *testing.T) {
			want, wantErr := proto.Marshal(m)
			got, err := marshal(nil, m.ProtoReflect())
			require.Equal(t, wantErr != nil, err != nil, "%v, and %v", wantErr, err)
			if err == nil {
				require.Equal(t, string(want), string(got))
			}

			data, _ := proto.MarshalOptions{AllowPartial: true}.Marshal(m) // it returns what it has, valid or not
			messageType, err := new(codec).protobufType(string(proto.MessageName(m)))
			require.NoError(t, err)
			for length := range len(data) + 1 {
				want := messageType.found.New().Interface()
				wantErr := proto.Unmarshal(data[:length], want)
				got, err := messageType.unmarshal(data[:length])
				require.Equal(t, wantErr != nil, err != nil, "at %d bytes: %v, and %v", length, wantErr, err)
				require.True(t, err != nil || proto.Equal(want, got.(proto.Message)))
			}
		})
	}
}
