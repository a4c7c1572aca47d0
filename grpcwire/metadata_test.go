package grpcwire

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tagwire/tagwire/internal/testutil"
)

func TestAClientChecksTheValuesOfReservedKeys(t *testing.T) {
	eachForm(t, func(t *testing.T, rpc exchange) {
		ctx, cc := testutil.Context(t), connect(t, defaults(), service{})
		for _, key := range []string{"user-agent", ":authority", ":any thing"} {
			require.NoError(t, rpc(metadata.AppendToOutgoingContext(ctx, key, "plain"), cc, nil))
			requireCode(t, codes.Internal, rpc(metadata.AppendToOutgoingContext(ctx, key, "\n"), cc, nil))
		}
	})
}

func TestAServerStreamRefusesAnIllegalHeaderAndGoesOn(t *testing.T) {
	stream := openDuplex(testutil.Context(t), t, connect(t, defaults(), service{duplex: func(stream duplexServer) error {
		for key, value := range map[string]string{"": "v", "a b": "v", "Upper": "v", "text": "\n", "accent": "é"} {
			assert.Equal(t, codes.Internal, status.Code(stream.SetHeader(metadata.MD{key: {value}})), key)
			assert.Equal(t, codes.Internal, status.Code(stream.SendHeader(metadata.MD{key: {value}})), key)
		}
		return stream.SendHeader(metadata.Pairs("legal-bin", "\n"))
	}}))
	_, err := stream.Recv()
	require.Equal(t, io.EOF, err)
	header, err := stream.Header()
	require.NoError(t, err)
	require.Equal(t, metadata.Pairs("legal-bin", "\n", "content-type", "application/grpc"), header)
}

func TestTheContentTypeIsInTheTrailerOfAnAnswerWithNoHeader(t *testing.T) {
	eachForm(t, func(t *testing.T, rpc exchange) {
		for _, sendsHeader := range []bool{false, true} {
			cc := connect(t, defaults(), service{unary: func(ctx context.Context) error {
				if sendsHeader {
					assert.NoError(t, grpc.SendHeader(ctx, nil))
				}
				return status.Error(codes.NotFound, "failed")
			}})
			var header, trailer metadata.MD
			requireCode(t, codes.NotFound, rpc(testutil.Context(t), cc, nil, grpc.CallContentSubtype("proto"), grpc.Header(&header), grpc.Trailer(&trailer)))
			first, other := trailer, header
			if sendsHeader {
				first, other = header, trailer
			}
			assert.Equal(t, metadata.Pairs("content-type", "application/grpc+proto"), first)
			assert.Empty(t, other)
		}
	})
}
