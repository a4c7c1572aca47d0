package promises

import (
	"context"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/race"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/child"
)

// memoryCap is what the capped server may map, beyond what it starts with.
const memoryCap = 128 << 20

// capMemory has the kernel refuse this process more than n further bytes of private
// memory, which kills it. Unlike a cgroup, that needs no privilege.
func capMemory(t testing.TB, n uint64) {
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(t, err)
	field := regexp.MustCompile(`VmData:\s*(\d+) kB`).FindSubmatch(status)
	require.NotNil(t, field)
	kiB, err := strconv.ParseUint(string(field[1]), 10, 64)
	require.NoError(t, err)
	limit := kiB<<10 + n
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: limit, Max: limit}))
}

// cappedServer takes no message and finishes no call, until it is told to.
var cappedServer = child.Define("capped server", func(self *child.Self, s testutil.Setup) {
	debug.SetGCPercent(100) // the default, whatever GOGC the tests run with
	capMemory(self, memoryCap)
	var log warnings
	// A cgroup of that size gives this budget by default.
	ctx, w := self.Context(), s.Worker(self, trusting, log.option(), tagwire.WithMemoryBudget(memoryCap/4))
	release := make(chan struct{})
	require.NoError(self, w.Handle(1, func(_ context.Context, r *tagwire.Request) error {
		_, err := r.Data()
		<-release
		return err
	}))
	ln := listen(self, w)
	go func() {
		for _, err := ln.Accept(ctx); err == nil; _, err = ln.Accept(ctx) {
			continue
		}
	}()
	self.Say(ln.Addr().String())

	self.Hear()
	for _, share := range []string{"messages", "handlers", "buffers"} {
		log.await(self, "share="+share)
	}
	require.NoError(self, w.Discard(ctx, tagwire.Any()))
	close(release)
	self.Hear()
})

func TestPromise6_AServerUnderAMemoryCapServesAFloodOfSeveralTimesThat(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector's own memory counts against the cap")
	}
	const peers, messages, messageSize, calls, callSize = 64, 500, 4 << 10, 16, 300 << 10
	s := testutil.Setup{Transport: testutil.Transports()[0]}
	ctx, w, server := testutil.Context(t), s.Worker(t, trusting), cappedServer.Start(t, s)
	addr, data := server.Hear(), make([]byte, callSize)
	var pending []future
	for range peers {
		ep, err := w.Dial(ctx, addr)
		require.NoError(t, err)
		for range messages {
			pending = append(pending, ep.SendAsync(ctx, 1, data[:messageSize]))
		}
		for range calls {
			pending = append(pending, ep.CallIntoAsync(ctx, 1, nil, data, nil))
		}
	}
	server.Say("all is on its way")
	require.NoError(t, tagwire.WaitAll(pending...))
	server.Say("all is over")
	server.Wait()
}
