package perf

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil/sockets"
)

func TestMain(m *testing.M) {
	ServeIfChild()
	goleak.VerifyTestMain(m)
}

var brief = Spec{Test: "latency", Size: 8, Duration: time.Millisecond}

func newClient(t *testing.T, addr string) *Client {
	t.Helper()
	client, err := NewClient(addr)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

// serve runs a server in this process until the test ends.
func serve(t *testing.T, addr string) *Client {
	t.Helper()
	server, err := Listen(addr, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	done := make(chan error, 1)
	go func() { done <- server.Serve(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-done) })
	return newClient(t, server.Addr())
}

// serveApart runs a server in a second process until the test ends. A client that
// starts processes needs that: each would hold this one's listener for a moment.
func serveApart(t *testing.T) *Client {
	t.Helper()
	server, err := StartServer(t.Context(), "")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	return newClient(t, server.Line)
}

func TestEveryTestBetweenTwoProcesses(t *testing.T) {
	client := serveApart(t)
	transports, err := client.Transports(t.Context())
	require.NoError(t, err)

	for _, transport := range transports {
		for _, test := range Runnable() {
			spec := Spec{
				Test: test.Name, Transport: transport, Size: min(test.Sizes[0], 256<<10), Duration: 5 * time.Millisecond,
				Window: 16, Peers: 3, Bulk: 1 << 20,
			}
			t.Run(transport+"/"+test.Name, func(t *testing.T) {
				result, err := client.Run(t.Context(), spec)
				require.NoError(t, err)
				assert.Contains(t, result.Via, transport)
				assert.Positive(t, result.Messages)
				assert.Positive(t, result.Bandwidth)
				assert.LessOrEqual(t, result.P50, result.P999)
			})
		}
	}
}

func TestOddSizesOverAUnixSocket(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("a temporary folder's name may be too long for a socket")
	}
	client := serve(t, sockets.Address(t))
	for _, test := range []string{"latency", "rate", "async", "special-posted", "senders", "gather", "pack", "soak"} {
		for _, size := range []int{1, 13, 70_001} {
			_, err := client.Run(t.Context(), Spec{Test: test, Size: size, Window: 3, Duration: time.Millisecond, Cancellable: true})
			require.NoError(t, err, "%s of %d bytes", test, size)
		}
	}
}

func TestRanksUseNoUnixSocketForTCP(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent")) // so there is nowhere to put one
	result, err := runRanks(t.Context(), Spec{Test: "allreduce", Transport: "tcp", Size: 8, Ranks: 3, Duration: time.Millisecond})
	require.NoError(t, err)
	assert.Equal(t, []string{"tcp"}, result.Via)
}

func TestNoTestNeedsAnEagerSend(t *testing.T) {
	client := serveApart(t)
	for _, test := range Runnable() {
		spec := Spec{Test: test.Name, Scheme: "put", Size: 8, Duration: time.Millisecond, Window: 4, Peers: 2, Bulk: 1 << 10}
		_, err := client.Run(t.Context(), spec)
		require.NoError(t, err, test.Name)
	}
}

func TestAWindowOfGoroutinesFitsInMemory(t *testing.T) {
	for test, want := range map[string]int{"senders": maxGoroutines, "callers": maxGoroutines, "deadlines": maxGoroutines, "async": MaxWindow} {
		spec, err := Spec{Test: test, Size: 8, Window: MaxWindow, Duration: time.Second}.Resolve()
		require.NoError(t, err)
		assert.Equal(t, want, spec.Window, test)
	}
}

func TestControlWorkerDoesNotBusyPoll(t *testing.T) {
	cfg, err := controlConfig([]string{"TAGWIRE_BUSY_POLL=on", "TAGWIRE_TRANSPORTS=tcp"})
	require.NoError(t, err)
	assert.False(t, cfg.BusyPoll)
	assert.Equal(t, []string{"tcp"}, cfg.Transports)
}

func TestLoopEndsThePass(t *testing.T) {
	spec, left := brief, 10
	spec.Duration = MaxDuration
	spec.Loop = func() bool { left--; return left >= 0 }
	result, err := serve(t, "127.0.0.1:0").Run(t.Context(), spec)
	require.NoError(t, err)
	assert.EqualValues(t, 2*(minSteps+10), result.Messages)
}

func TestServerRefusesBadRequestsAndCarriesOn(t *testing.T) {
	client := serve(t, "127.0.0.1:0")
	ask := func(fields string) string {
		return fmt.Sprintf(`{"Version":%d,"Spec":{"test":"echo","size":8,"duration_ns":1,%s}}`, controlVersion, fields)
	}
	for text, want := range map[string]string{
		"GET / HTTP/1.1":                      "malformed",
		strings.Repeat(" ", maxControl+1):     tagwire.ErrTruncated.Error(),
		`{"Version":99}`:                      "version 99",
		ask(`"test":"\u001b[2J"`):             `unknown test "\x1b[2J"`,
		ask(`"size":-1`):                      "size -1",
		ask(`"size":1099511627776`):           "size 1099511627776",
		ask(`"window":-1`):                    "window -1",
		ask(`"peers":1000000`):                "peers 1000000",
		ask(`"peers":4000,"size":1000000000`): "4000 peers",
		ask(`"bulk":1099511627776`):           "bulk",
		ask(`"lanes":1000`):                   "lanes 1000",
		ask(`"duration_ns":9000000000000000`): "duration",
		ask(`"cell":"inbox"`):                 "no cells",
		ask(`"cell":"pigeon"`):                "malformed",
		ask(`"transport":"pigeon"`):           "pigeon",
	} {
		ep, err := client.dial(t.Context(), client.control)
		require.NoError(t, err)
		require.NoError(t, ep.Send(t.Context(), tagControl, []byte(text)))
		answer, err := recvControl[reply](t.Context(), ep, time.Minute)
		require.NoError(t, err)
		assert.Contains(t, answer.Failure, want)
		hangUp(t.Context(), ep)
	}
	_, err := client.Run(t.Context(), brief)
	require.NoError(t, err)
}

func TestOneClientAtATime(t *testing.T) {
	first := serve(t, "127.0.0.1:0")
	second := newClient(t, first.addr)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	running := make(chan struct{})
	announce := sync.OnceFunc(func() { close(running) })
	endless := Spec{Test: "latency", Size: 8, Duration: MaxDuration, Loop: func() bool {
		announce()
		time.Sleep(time.Millisecond)
		return true
	}}
	done := make(chan error, 1)
	go func() {
		defer announce()
		_, err := first.Run(ctx, endless)
		done <- err
	}()
	<-running
	_, err := second.Run(t.Context(), brief)
	require.ErrorContains(t, err, errBusy.Error())

	cancel()
	require.ErrorIs(t, <-done, context.Canceled)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, err := second.Run(t.Context(), brief)
		assert.NoError(c, err)
	}, time.Minute, 10*time.Millisecond)
}
