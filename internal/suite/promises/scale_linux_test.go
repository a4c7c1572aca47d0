package promises

import (
	"encoding/json"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/child"
	"github.com/tagwire/tagwire/internal/testutil/proc"
)

// crowd is many peers of one worker.
type crowd struct {
	Setup testutil.Setup
	Peers int
	// Each peer sends Count messages of Size bytes and gets them back, and then
	// rests. After Rest, the worker's load is watched for Watch.
	Size, Count int
	Rest, Watch time.Duration
}

// worker gives the emulated machine longer for its handshakes.
func (c crowd) worker(t testing.TB) *tagwire.Worker {
	return c.Setup.Worker(t, testutil.Scaled(nil, []tagwire.Option{tagwire.WithPeerTimeout(time.Minute)})...)
}

// cost is what a crowd added to its worker's process.
type cost struct {
	Descriptors, Threads, Goroutines, Resident int
	Load                                       float64
}

// hostProgram serves a first peer and then a crowd, and says what the crowd cost.
var hostProgram = child.Define("host", func(self *child.Self, c crowd) {
	ctx, w := self.Context(), c.worker(self)
	ln, buf := listen(self, w), make([]byte, c.Size)
	self.Say(ln.Addr().String())
	serve := func() {
		ep, err := ln.Accept(ctx)
		require.NoError(self, err)
		for range c.Count {
			require.NoError(self, second(ep.Recv(ctx, tagwire.Any(), buf)))
			require.NoError(self, ep.Send(ctx, 1, buf))
		}
	}
	go func() {
		for m, err := range w.Messages(ctx, tagwire.Exact(pingTag)) {
			if err == nil {
				_ = m.From.Send(ctx, pingTag, m.Data) // the pinger notices
			}
		}
	}()
	count := func() cost {
		census := takeCensus(self)
		return cost{census.descriptors, proc.Threads(self), census.goroutines, resident(self), 0}
	}

	serve()
	before := count()
	self.Say(done)
	for range c.Peers {
		serve()
	}
	self.Hear()
	time.Sleep(c.Rest)
	share, after := load(self, c.Watch), count()
	report, err := json.Marshal(cost{
		after.Descriptors - before.Descriptors, after.Threads - before.Threads,
		after.Goroutines - before.Goroutines, after.Resident - before.Resident, share,
	})
	require.NoError(self, err)
	self.Say(string(report))
	self.Hear()
})

// gather has the whole crowd dial at once, while an established peer keeps
// pinging. It returns the crowd's cost, and the slowest ping.
func (c crowd) gather(t testing.TB) (total cost, slowest time.Duration) {
	host := hostProgram.Start(t, c)
	ctx, addr, workers := testutil.Context(t), host.Hear(), [2]*tagwire.Worker{c.worker(t), c.worker(t)}
	join := func(w *tagwire.Worker) (*tagwire.Endpoint, error) {
		ep, err := w.Dial(ctx, addr)
		for i := 0; i < c.Count && err == nil; i++ {
			if err = ep.Send(ctx, 1, zeros[:c.Size]); err == nil {
				_, err = ep.Recv(ctx, tagwire.Exact(1), make([]byte, c.Size))
			}
		}
		return ep, err
	}
	pinger, err := join(workers[0])
	require.NoError(t, err)
	host.Expect(done)

	joined := make(chan error, c.Peers)
	for range c.Peers {
		go func() { joined <- second(join(workers[1])) }()
	}
	for ; len(joined) < c.Peers; time.Sleep(time.Millisecond) {
		start := time.Now()
		require.NoError(t, pinger.Send(ctx, pingTag, nil))
		require.NoError(t, second(pinger.Recv(ctx, tagwire.Exact(pingTag), nil)))
		slowest = max(slowest, time.Since(start))
	}
	for range c.Peers {
		require.NoError(t, <-joined)
	}
	host.Say("rest")
	require.NoError(t, json.Unmarshal([]byte(host.Hear()), &total))
	require.NoError(t, workers[1].Close())
	return total, slowest
}

// Only a dedicated worker has threads for each peer, so it is left out.
func TestPromise8_AThousandPeersDialAtOnceAndThenCostLittle(t *testing.T) {
	peers, threads := 1000, 10+runtime.GOMAXPROCS(0)
	if testing.Short() {
		// Soft-RoCE runs on the emulated CPU, which the probes of a hundred would fill.
		peers, threads = testutil.Scaled(100, 25), 10
	}
	for _, transport := range testutil.Transports() {
		t.Run(transport, func(t *testing.T) {
			c := crowd{Setup: testutil.Setup{Transport: transport}, Peers: peers, Size: small, Count: 1, Rest: 5 * settle, Watch: 20 * settle}
			total, _ := c.gather(t)
			require.LessOrEqual(t, total.Descriptors, 2*peers)
			require.Less(t, total.Threads, threads, "the runtime keeps those that system calls made it start")
			require.Less(t, total.Load, 0.5, "it spins")
		})
	}
}
