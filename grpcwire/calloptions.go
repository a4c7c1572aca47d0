package grpcwire

import (
	"cmp"
	"reflect"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/status"
)

// applyOptions acts on the call options that shape an RPC, and refuses any that it does not know.
func (r *clientRPC) applyOptions() error {
	var codecName string
	for _, opt := range r.opts {
		switch o := opt.(type) {
		case grpc.StaticMethodCallOption: // a hint for statistics
		case grpc.MaxRetryRPCBufferSizeCallOption: // nothing is kept for retries, which is within any limit
		case grpc.HeaderCallOption, grpc.TrailerCallOption, grpc.PeerCallOption, grpc.OnFinishCallOption: // for report
		case grpc.FailFastCallOption:
			r.waitForReady = !o.FailFast
		case grpc.MaxRecvMsgSizeCallOption:
			r.format.maxRecv = o.MaxRecvMsgSize
		case grpc.MaxSendMsgSizeCallOption:
			r.format.maxSend = o.MaxSendMsgSize
		case grpc.PerRPCCredsCallOption:
			r.credentials = o.Creds
		case grpc.AuthorityOverrideCallOption:
			r.request.authority, r.ownAuthority = cmp.Or(o.Authority, r.cc.options.authority), o.Authority != ""
		case grpc.CompressorCallOption:
			r.request.compressor = o.CompressorType
		case grpc.ContentSubtypeCallOption:
			r.request.subtype = o.ContentSubtype
		case grpc.ForceCodecCallOption:
			r.format.codec, codecName = codecV1{o.Codec}, o.Codec.Name()
		case grpc.ForceCodecV2CallOption:
			r.format.codec, codecName = fromV2(o.CodecV2), o.CodecV2.Name()
		case grpc.CustomCodecCallOption:
			r.format.codec, codecName = codecV1{o.Codec}, ""
		default:
			if !isForInterceptors(opt) {
				return status.Errorf(codes.Internal, "grpcwire: the call option %T is not supported", opt)
			}
		}
	}
	if err := r.chooseCodec(codecName); err != nil {
		return err
	}
	return r.chooseCompressor()
}

// isForInterceptors reports whether opt is or embeds grpc.EmptyCallOption, which is how a
// package declares an option that asks nothing of the transport.
func isForInterceptors(opt grpc.CallOption) bool {
	t, empty := reflect.TypeOf(opt), reflect.TypeFor[grpc.EmptyCallOption]()
	if t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == nil || t.Kind() != reflect.Struct {
		return false
	}
	field, ok := t.FieldByName(empty.Name())
	return t == empty || ok && field.Anonymous
}

func (r *clientRPC) chooseCodec(forcedName string) error {
	switch subtype := r.request.subtype; {
	case r.format.codec != nil:
		r.request.subtype = cmp.Or(subtype, strings.ToLower(forcedName))
	case subtype == "":
		r.format.codec = r.cc.codec
	default:
		if r.format.codec = registeredCodec(subtype); r.format.codec == nil {
			return status.Errorf(codes.Internal, "no codec registered for content-subtype %s", subtype)
		}
	}
	return nil
}

func (r *clientRPC) chooseCompressor() error {
	switch name := r.request.compressor; name {
	case "", encoding.Identity:
		r.request.compressor = ""
	default:
		if r.format.compressor = encoding.GetCompressor(name); r.format.compressor == nil {
			return status.Errorf(codes.Internal, "grpc: Compressor is not installed for requested grpc-encoding %q", name)
		}
	}
	return nil
}

// report gives the RPC's results to the call options that ask for them. It is called once.
func (r *clientRPC) report(err error) {
	r.reportMetadata()
	r.reportEnd(err)
}

func (r *clientRPC) reportMetadata() {
	for _, opt := range r.opts {
		switch o := opt.(type) {
		case grpc.HeaderCallOption:
			*o.HeaderAddr = r.copyHeader()
		case grpc.TrailerCallOption:
			*o.TrailerAddr = r.trailer.Copy()
		}
	}
}

func (r *clientRPC) reportEnd(err error) {
	for _, opt := range r.opts {
		if o, ok := opt.(grpc.PeerCallOption); ok && r.conn != nil {
			*o.PeerAddr = r.conn.peer
		}
	}
	for _, opt := range r.opts {
		if o, ok := opt.(grpc.OnFinishCallOption); ok {
			o.OnFinish(err)
		}
	}
}
