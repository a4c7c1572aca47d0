package tagwire

import (
	"crypto/tls"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/config"
	"github.com/tagwire/tagwire/proto"
)

func TestOptionsSetTheirFields(t *testing.T) {
	logger := slog.New(slog.DiscardHandler)
	names := []string{"tcp", "shm"}
	opts := []Option{
		{}, WithLanes(1), WithLanes(8), WithTransports(names...), WithDevices("eth1"), WithCQs(3), WithDedicatedProgress(),
		WithName("rank 0"), WithTLS(&tls.Config{ServerName: "peer.test"}), WithCleartextLanes(),
		WithPeerTimeout(time.Minute), WithCloseTimeout(time.Second), WithFailover(time.Hour),
		WithMemoryBudget(8 << 20), WithUnexpectedLimit(512 << 10), WithTotalUnexpectedLimit(1 << 20), WithMaxMessage(7),
		WithScheme(proto.Put), WithRendezvousThreshold(0), WithForcedFlush(), WithLogger(logger), WithHandlerLimit(5),
		WithTrafficClass(106), WithServiceLevel(3), WithPartitionKey(0x8002),
	}
	names[0] = "changed afterwards"
	got, err := configure(opts)
	require.NoError(t, err)

	assert.Equal(t, "peer.test", got.TLS.ServerName)
	assert.Same(t, logger, got.Logger)
	assert.Equal(t, &config.Config{
		Name: "rank 0", Transports: []string{"tcp", "shm"}, Devices: []string{"eth1"}, Lanes: 8, CQs: 3, Dedicated: true,
		TLS: got.TLS, AllowCleartext: true,
		PeerTimeout: time.Minute, CloseTimeout: time.Second, FailoverWindow: time.Hour, FailoverStep: config.Default().FailoverStep,
		MemoryBudget: 8 << 20, UnexpectedPerPeer: 512 << 10, UnexpectedTotal: 1 << 20, MaxMessage: 7, HandlerLimit: 5,
		Scheme: proto.Put, Threshold: 0, ForceFlush: true, Logger: logger,
		Fabric: hwio.Fabric{TrafficClass: new(uint8(106)), ServiceLevel: 3, PartitionKey: 2},
	}, got)
}

func TestBadOptionIsNamedWithWhatIsAccepted(t *testing.T) {
	for want, opt := range map[string]Option{
		`WithTransports: got \["tcp" "tcp"\], want names`:     WithTransports("tcp", "tcp"),
		`WithDevices: got \[""\], want names`:                 WithDevices(""),
		`WithTrafficClass: got 256, want 0 to 255`:            WithTrafficClass(256),
		`WithServiceLevel: got 16, want 0 to 15`:              WithServiceLevel(16),
		`WithPartitionKey: got 0x8000, want 0x1 to`:           WithPartitionKey(0x8000),
		`WithLanes: got 0, want 1 to 8`:                       WithLanes(0),
		`WithLanes: got 9, want 1 to 8`:                       WithLanes(9),
		`WithCQs: got -1, want 1 to 256`:                      WithCQs(-1),
		`WithName: got "a\\nb", want .* printable`:            WithName("a\nb"),
		`WithName: got "x{64}", want at most 128 bytes`:       WithName(strings.Repeat("x", 129)),
		`WithTLS: got nil, want a \*tls.Config`:               WithTLS(nil),
		`WithTLS: got a MaxVersion of TLS 1.2, want TLS 1.3`:  WithTLS(&tls.Config{MaxVersion: tls.VersionTLS12}),
		`WithPeerTimeout: got 10ns, want 10ms to`:             WithPeerTimeout(10),
		`WithCloseTimeout: got 0s, want 1ms to`:               WithCloseTimeout(0),
		`WithFailover: got -1s, want 1ms to .*, or 0`:         WithFailover(-time.Second),
		`WithUnexpectedLimit: got 1 KiB, want at least 512 K`: WithUnexpectedLimit(1024),
		`WithTotalUnexpectedLimit: got 0 B, want at least`:    WithTotalUnexpectedLimit(0),
		`WithMaxMessage: got 0 B, want at least 1 B`:          WithMaxMessage(0),
		`WithScheme: .*99.*want one of auto, eager`:           WithScheme(99),
		`WithRendezvousThreshold: got -1 B, want at least 0`:  WithRendezvousThreshold(-1),
		`WithLogger: got nil, want a \*slog.Logger`:           WithLogger(nil),
	} {
		_, err := configure([]Option{opt})
		assert.Regexp(t, want, err)
	}
}

func TestOptionOverridesTheEnvironment(t *testing.T) {
	t.Setenv("TAGWIRE_LANES", "4")
	t.Setenv("TAGWIRE_CQS", "2")
	got, err := configure([]Option{WithLanes(3)})
	require.NoError(t, err)
	assert.Equal(t, 3, got.Lanes)
	assert.Equal(t, 2, got.CQs)
}

func TestManualListsEveryVariableBesideItsOption(t *testing.T) {
	manual, err := os.ReadFile("docs/options.md")
	require.NoError(t, err)
	for _, v := range config.Variables() {
		assert.Regexp(t, v.Option+".*`"+v.Name+"`", string(manual))
	}
}
