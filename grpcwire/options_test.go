package grpcwire

import (
	"context"
	"encoding/json"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/certs"
	"github.com/tagwire/tagwire/internal/testutil/faulty"
)

func TestInterceptorsRunInOrder(t *testing.T) {
	order := make(chan string, 20)
	unaryServer := func(name string) grpc.UnaryServerInterceptor {
		return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			assert.Equal(t, testpb.TestService_UnaryCall_FullMethodName, info.FullMethod)
			order <- name
			return next(ctx, req)
		}
	}
	streamServer := func(name string) grpc.StreamServerInterceptor {
		return func(impl any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			assert.Equal(t, grpc.StreamServerInfo{FullMethod: testpb.TestService_FullDuplexCall_FullMethodName, IsClientStream: true, IsServerStream: true}, *info)
			order <- name
			return next(impl, stream)
		}
	}
	_, addr := serve(t, defaults().Worker(t), service{},
		ChainUnaryInterceptor(unaryServer("e"), unaryServer("f")), UnaryInterceptor(unaryServer("d")),
		ChainStreamInterceptor(streamServer("E"), streamServer("F")), StreamInterceptor(streamServer("D")))
	unaryClient := func(name string) grpc.UnaryClientInterceptor {
		return func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			assert.Contains(t, cc.Target(), addr)
			assert.Contains(t, opts, grpc.WaitForReady(true))
			order <- name
			return next(ctx, method, req, reply, cc, opts...)
		}
	}
	streamClient := func(name string) grpc.StreamClientInterceptor {
		return func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			order <- name
			return next(ctx, desc, cc, method, opts...)
		}
	}
	cc := dial(t, defaults().Worker(t), addr, WithDefaultCallOptions(grpc.WaitForReady(true)),
		WithChainUnaryInterceptor(unaryClient("b"), unaryClient("c")), WithUnaryInterceptor(unaryClient("a")),
		WithChainStreamInterceptor(streamClient("B"), streamClient("C")), WithStreamInterceptor(streamClient("A")))
	for _, conn := range []grpc.ClientConnInterface{cc, cc.standIn} {
		require.NoError(t, byCall(testutil.Context(t), conn, nil))
		require.NoError(t, byStream(testutil.Context(t), conn, nil))
		var got string
		for len(order) > 0 {
			got += <-order
		}
		assert.Equal(t, "abcdefABCDEF", got)
	}
}

func TestAnOptionIsHonouredOrRefused(t *testing.T) {
	type forInterceptors struct{ grpc.EmptyCallOption }
	type wrapped struct{ grpc.CallOption }
	eachForm(t, func(t *testing.T, rpc exchange) {
		ctx, cc := testutil.Context(t), connect(t, defaults(), service{})
		require.NoError(t, rpc(ctx, cc, nil, forInterceptors{}, &forInterceptors{}, grpc.EmptyCallOption{}, grpc.UseCompressor("identity"), grpc.CallContentSubtype("Proto")))
		for name, opt := range map[string]grpc.CallOption{
			"wrapped": wrapped{grpc.WaitForReady(true)},
			"nil":     nil,
			"zstd":    grpc.UseCompressor("zstd"),
			"yaml":    grpc.CallContentSubtype("yaml"),
		} {
			err := rpc(ctx, cc, nil, opt)
			requireCode(t, codes.Internal, err)
			assert.ErrorContains(t, err, name)
		}
	})
}

type jsonCodec struct{}

func (jsonCodec) Name() string                       { return "json" }
func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }

type jsonCodecV2 struct{}

func (jsonCodecV2) Name() string { return "json2" }

func (jsonCodecV2) Marshal(v any) (mem.BufferSlice, error) {
	data, err := json.Marshal(v)
	return mem.BufferSlice{mem.SliceBuffer(data[:1]), mem.SliceBuffer(data[1:])}, err
}

func (jsonCodecV2) Unmarshal(data mem.BufferSlice, v any) error {
	return json.Unmarshal(data.Materialize(), v)
}

func init() { encoding.RegisterCodec(jsonCodec{}) }

func TestCodecs(t *testing.T) {
	eachForm(t, func(t *testing.T, rpc exchange) {
		ctx, p := testutil.Context(t), payload(3000)
		plain := connect(t, defaults(), service{})
		require.NoError(t, rpc(ctx, plain, p, grpc.CallContentSubtype("json")))
		require.NoError(t, rpc(ctx, plain, p, grpc.ForceCodec(jsonCodec{})))
		requireCode(t, codes.Internal, rpc(ctx, plain, p, grpc.ForceCodecV2(jsonCodecV2{})))
		for _, forced := range []ServerOption{ForceServerCodec(jsonCodec{}), ForceServerCodecV2(jsonCodecV2{})} {
			require.NoError(t, rpc(ctx, connect(t, defaults(), service{}, forced), p, grpc.ForceCodecV2(jsonCodecV2{})))
		}
	})
	assert.Equal(t, protobuf{}, defaultCodec(), "gRPC's own codec is recognised")
}

func TestUnknownMethods(t *testing.T) {
	ctx, cc := testutil.Context(t), connect(t, defaults(), service{})
	for method, want := range map[string]string{"/a/b": "unknown service a", "/grpc.testing.TestService/b": "unknown method b", "": "malformed", "/": "malformed"} {
		err := cc.Invoke(ctx, method, nil, nil)
		requireCode(t, codes.Unimplemented, err)
		assert.ErrorContains(t, err, want)
	}
	proxy := connect(t, defaults(), service{}, UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(stream)
		return stream.SendMsg(&unaryResponse{Username: method})
	}))
	var r unaryResponse
	require.NoError(t, proxy.Invoke(ctx, "/a/b", nil, &r))
	assert.Equal(t, "/a/b", r.Username)
}

type token struct{}

func (token) RequireTransportSecurity() bool { return true }

func (token) GetRequestMetadata(_ context.Context, audience ...string) (map[string]string, error) {
	return map[string]string{"Authorization": audience[0]}, nil
}

func TestCredentialsNeedTLS(t *testing.T) {
	eachForm(t, func(t *testing.T, rpc exchange) {
		ctx := testutil.Context(t)
		requireCode(t, codes.Unauthenticated, rpc(ctx, connect(t, defaults(), service{}), nil, grpc.PerRPCCredentials(token{})))

		configs := certs.Identities(t, "server", "client")
		_, addr := serve(t, defaults().Worker(t, tagwire.WithTLS(configs[0])), service{unary: func(ctx context.Context) error {
			client, _ := peer.FromContext(ctx)
			assert.Equal(t, "client", client.AuthInfo.(credentials.TLSInfo).State.PeerCertificates[0].Subject.CommonName)
			assert.Equal(t, []string{"https://example/grpc.testing.TestService"}, metadata.ValueFromIncomingContext(ctx, "authorization"))
			return nil
		}})
		cc := dial(t, defaults().Worker(t, tagwire.WithTLS(configs[1])), addr, WithPerRPCCredentials(token{}), WithAuthority("example:443"))
		require.NoError(t, rpc(ctx, cc, nil))
		requireCode(t, codes.Unavailable, rpc(ctx, cc, nil, grpc.CallAuthority("elsewhere")))

		overTCP := testutil.Setup{Transport: "tcp"}
		_, addr = serve(t, overTCP.Worker(t, tagwire.WithTLS(configs[0])), service{})
		require.NoError(t, rpc(ctx, dial(t, overTCP.Worker(t, tagwire.WithTLS(configs[1])), addr), nil, grpc.PerRPCCredentials(token{})))
	})
}

func TestCredentialsStayOffCleartextLanes(t *testing.T) {
	other := faulty.New(t, faulty.Options{Inner: "tcp"}) // on sockets of its own, without TLS
	configs := certs.Identities(t, "server", "client")
	worker := func(i int) *tagwire.Worker {
		return defaults().Worker(t, tagwire.WithTLS(configs[i]), tagwire.WithCleartextLanes(), tagwire.WithTransports(other.Name()))
	}
	_, addr := serve(t, worker(0), service{unary: func(ctx context.Context) error {
		client, _ := peer.FromContext(ctx)
		assert.Equal(t, credentials.NoSecurity, client.AuthInfo.(credentials.TLSInfo).SecurityLevel)
		return nil
	}})
	cc := dial(t, worker(1), addr)
	eachForm(t, func(t *testing.T, rpc exchange) {
		require.NoError(t, rpc(testutil.Context(t), cc, nil))
		requireCode(t, codes.Unauthenticated, rpc(testutil.Context(t), cc, nil, grpc.PerRPCCredentials(token{})))
	})
}

func TestDialOptionsReachTheDial(t *testing.T) {
	_, addr := serve(t, defaults().Worker(t), service{})
	cc := dial(t, defaults().Worker(t), addr, WithDialOptions(tagwire.Via("no port")))
	err := byCall(testutil.Context(t), cc, nil)
	requireCode(t, codes.Unavailable, err)
	assert.ErrorContains(t, err, "no port")
}

func TestTargets(t *testing.T) {
	for target, want := range map[string]string{
		"host:1": "host:1", " DNS:///host:1\n": "host:1", "dns:host:1": "host:1", "passthrough:///[::1]:1": "[::1]:1", ":1": ":1",
		"dns:53": "dns:53", "unix:80": "unix:80", "unix:///a/b": "unix:///a/b", "UNIX:/a/b": "unix:///a/b", "unix:a": "unix://a",
		"passthrough:///unix:///a": "unix:///a", "tcp://host:1": "host:1",
		"": "", "host": "", "xds:///service": "", "dns://8.8.8.8/host:1": "",
	} {
		got, err := parseTarget(target)
		assert.Equal(t, want, got, target)
		assert.Equal(t, want == "", err != nil, target)
	}
}

func TestOtherPackagesLinkNoGRPC(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "..", "../group", "../pidbridge", "../cmd/...").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "tagwire/worker")
	require.NotContains(t, string(out), "google.golang.org/grpc")
}
