package hwiotest

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

// noise is the same on every run. Its length is prime, so that no chunk size
// lines up with its repeats.
var noise = sync.OnceValue(func() []byte {
	b := make([]byte, 1_000_003)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	return b
})

// pattern returns size new bytes that depend on seed.
func pattern(seed, size int) []byte {
	b := make([]byte, size)
	rest := b[copy(b, noise()[seed%len(noise())*7%len(noise()):]):]
	for len(rest) > 0 {
		rest = rest[copy(rest, noise()):]
	}
	return b
}

// frame returns a frame whose header and payload depend on n.
func frame(n, size int) hwio.Frame {
	h := hwio.Header{Kind: uint8(n), Flags: uint8(n >> 8), Code: uint16(size), Aux: uint32(size), A: uint64(n), B: ^uint64(n)}
	return hwio.Frame{Header: h, Payload: pattern(n, size)}
}

// mixed returns count frames: mostly small, some of any size up to maxPayload.
func mixed(seed uint64, count, maxPayload int) []hwio.Frame {
	random := rand.New(rand.NewPCG(seed, 0))
	frames := make([]hwio.Frame, count)
	for i := range frames {
		limit := 100
		switch roll := random.IntN(64); {
		case roll == 0:
			limit = maxPayload
		case roll < 8:
			limit = 5000
		}
		frames[i] = frame(i, random.IntN(limit+1))
	}
	return frames
}

// requireFrames compares without printing payloads. The cause may explain why
// got is short.
func requireFrames(t *testing.T, want, got []hwio.Frame, cause error) {
	t.Helper()
	for i := range min(len(want), len(got)) {
		if want[i].Header != got[i].Header {
			t.Fatalf("frame %d has header %+v, want %+v", i, got[i].Header, want[i].Header)
		}
		if !bytes.Equal(want[i].Payload, got[i].Payload) {
			t.Fatalf("frame %d has a wrong payload of %d bytes; %d were sent", i, len(got[i].Payload), len(want[i].Payload))
		}
	}
	require.Equal(t, len(want), len(got), "number of frames (error of Poll: %v)", cause)
}

func requireBytes(t *testing.T, want, got []byte, what string) {
	t.Helper()
	require.True(t, bytes.Equal(want, got), "%s: the bytes differ", what)
}
