package grpcwire

import (
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

func appendMetadata(b []byte, md metadata.MD) []byte {
	b = appendNumber(b, len(md))
	for key, values := range md {
		b = appendNumber(appendText(b, key), len(values))
		for _, value := range values {
			b = appendText(b, value)
		}
	}
	return b
}

// metadata returns nil if there is none. It drops the keys that gRPC keeps for itself,
// which a program that forwards its incoming metadata sends unawares.
func (f *fields) metadata() (md metadata.MD) {
	for keys := f.count(); keys > 0 && !f.broken; keys-- {
		key := strings.ToLower(f.text())
		values := make([]string, f.count())
		for i := range values {
			values[i] = f.text()
		}
		if isReserved(key) || len(values) == 0 {
			continue
		}
		if md == nil {
			md = make(metadata.MD)
		}
		md[key] = append(md[key], values...)
	}
	return md
}

func isReserved(key string) bool {
	switch key {
	case "content-type", "user-agent", "te", "grpc-encoding", "grpc-message", "grpc-message-type", "grpc-status", "grpc-timeout":
		return true
	}
	return strings.HasPrefix(key, ":")
}

// withValue sets a key of md, which may be nil.
func withValue(md metadata.MD, key, value string) metadata.MD {
	if md == nil {
		md = make(metadata.MD)
	}
	md[key] = []string{value}
	return md
}

// checkMetadata applies gRPC's rules, so that a program that works here works there.
func checkMetadata(md metadata.MD) error {
	for key, values := range md {
		if key == "" || key[0] != ':' && strings.ContainsFunc(key, illegalInKey) {
			return status.Errorf(codes.Internal, "grpcwire: metadata key %q must be one or more of [0-9a-z-_.]", key)
		}
		if strings.HasSuffix(key, "-bin") {
			continue
		}
		for _, value := range values {
			if strings.ContainsFunc(value, illegalInValue) {
				return status.Errorf(codes.Internal, "grpcwire: metadata key %q has a value that is not printable ASCII, so it must end in -bin", key)
			}
		}
	}
	return nil
}

func illegalInKey(r rune) bool {
	return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_' && r != '.'
}

func illegalInValue(r rune) bool { return r < ' ' || r > '~' }

func checkMetadataSize(size int) error {
	if size > maxMetadata {
		return status.Errorf(codes.Internal, "grpcwire: %d bytes of metadata and status exceed the limit of %d", size, maxMetadata)
	}
	return nil
}
