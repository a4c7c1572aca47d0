package connect

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkDial opens and closes sessions, with both ends in this process.
func BenchmarkDial(b *testing.B) {
	for name, settings := range map[string][]setting{
		"automatic": {transports()},
		"tcp":       nil,
		"tls":       {withTLS(mutualTLS(b))},
	} {
		b.Run(name, func(b *testing.B) {
			w := newWorker(b, settings...)
			addr := w.listen(anyPort)
			for b.Loop() {
				s, err := w.Dial(b.Context(), addr, DialOptions{})
				require.NoError(b, err)
				s.Close()
				(<-w.accepted).Close()
			}
		})
	}
}

// BenchmarkRedial resumes one session again and again.
func BenchmarkRedial(b *testing.B) {
	w := newWorker(b, resumable)
	dialled, accepted := pair(w, w, anyPort)
	arrivals := resumes(accepted)
	for b.Loop() {
		conn, err := w.Redial(b.Context(), dialled, 0)
		require.NoError(b, err)
		require.NoError(b, conn.Close())
		require.NoError(b, (<-arrivals).conn.Close())
	}
}
