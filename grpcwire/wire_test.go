package grpcwire

import (
	"bytes"
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
)

// Whatever parses must come through again unchanged.
func FuzzDecoders(f *testing.F) {
	md := metadata.Pairs("a", "b", "a", "", "c-bin", "\xff")
	f.Add((&request{method: "/a/b", subtype: "json", maxReply: 300, timeout: time.Hour, md: md}).append(nil))
	f.Add((&outcome{flags: hasHeader, header: md, status: status.New(codes.Aborted, "why"), trailer: md}).appendReply([]byte("message")))
	f.Add([]byte{byte(frameMessage), 0xff, 0xff, 0xff, 0x7f, 1})
	f.Add(bytes.Repeat([]byte{0xff}, 20))
	f.Fuzz(func(t *testing.T, b []byte) {
		var r, r2 request
		if r.parse(b) == nil {
			require.NoError(t, r2.parse(r.append(nil)))
			assert.Equal(t, r, r2)
		}
		var o, o2 outcome
		if message, err := o.parseReply(b); err == nil {
			again, err := o2.parseReply(o.appendReply(bytes.Clone(message)))
			require.NoError(t, err)
			assert.Equal(t, message, again)
			assert.Equal(t, []metadata.MD{o.header, o.trailer}, []metadata.MD{o2.header, o2.trailer})
			assert.Equal(t, o.status.String(), o2.status.String())
		}
		frames := newFrameReader(bytes.NewReader(b))
		defer frames.release()
		if _, payload, err := frames.next(defaultMaxSend); err == nil {
			assert.Equal(t, b[framePrefix:][:len(payload)], payload)
		}
	})
}

func TestAFrameGetsMemoryAsItArrives(t *testing.T) {
	const size = defaultMaxRecv - 3
	frame := binary.LittleEndian.AppendUint32([]byte{byte(frameMessage)}, size)
	frame = append(frame, testutil.Pattern(1, size)...)
	for _, arrived := range []int{0, 1, maxUnproven, size / growth, size - 1} {
		r := newFrameReader(bytes.NewReader(frame[:framePrefix+arrived]))
		_, _, err := r.next(size)
		require.Error(t, err)
		assert.Less(t, cap(r.held.bytes), 4*max(maxUnproven, growth*arrived)) // a pool rounds up
	}
	r := newFrameReader(bytes.NewReader(bytes.Repeat(frame, 2)))
	for range 2 {
		_, got, err := r.next(size)
		require.NoError(t, err)
		testutil.SameBytes(t, frame[framePrefix:], got)
	}
}

func TestAMalformedRequestFailsAlone(t *testing.T) {
	ctx, w := testutil.Context(t), defaults().Worker(t)
	_, addr := serve(t, defaults().Worker(t), service{})
	ep, err := w.Dial(ctx, addr, tagwire.Private())
	require.NoError(t, err)
	whole := (&request{method: "/grpc.testing.TestService/UnaryCall", md: metadata.Pairs("a", "b")}).append(nil)
	for size := range len(whole) + 1 {
		answer, err := ep.Call(ctx, unaryID, whole[:size], nil)
		require.NoError(t, err)
		var o outcome
		_, err = o.parseReply(answer)
		require.NoError(t, err)
		if size < len(whole) {
			require.ErrorIs(t, o.status.Err(), errMalformed)
		} else {
			require.NoError(t, o.status.Err())
		}
	}
}
