package sim

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFailoverSeeds(t *testing.T) {
	opts := Options{Seen: make(map[string]int)}
	if *trace {
		opts.Trace = os.Stdout
	}
	failures := 0
	for seed := *first; seed <= *first+(*seeds-1)/3 && failures < 20; seed++ {
		if _, err := RunFailover(seed, opts); err != nil {
			failures++
			t.Error(err)
		}
	}
	if !t.Failed() && *seeds >= defaultSeeds {
		for _, event := range []string{"cut", "redial", "deliver RX token", "deliver switch", "deliver cut", "reserve data", "read loan", "RDMA write"} {
			assert.Positive(t, opts.Seen[event], "no run got as far as %q", event)
		}
	}
}

func TestFailoverSeedReplaysExactly(t *testing.T) {
	for seed := range uint64(10) {
		once, _ := RunFailover(seed, Options{})
		again, _ := RunFailover(seed, Options{})
		require.Equal(t, once, again, "seed %d", seed)
	}
}
