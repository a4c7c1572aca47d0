//go:build !tagwire_portable

package tcp

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil/sockets"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// A closing lane stops at the first Poll that moves nothing, so none may put a read off,
// however dense the stream.
func TestPollTakesWhatTheKernelHas(t *testing.T) {
	a, b := sockets.Pair(t, "tcp4")
	near, far := plainPair(t, a, b)
	s, frames, sink := far.(*conn).stream.(*socket), []hwio.Frame{numbered(0, 8)}, new(recorder)
	for sent := range 2000 {
		_, err := near.Post(frames)
		require.NoError(t, err)
		for start := time.Now(); !s.ready(hwio.Readable); {
			require.Less(t, time.Since(start), wait.Patience)
		}
		_, err = far.Poll(sink)
		require.NoError(t, err)
		require.Len(t, sink.frames, sent+1)
	}
}
