package config

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto"
)

func TestEnvironmentAcceptsTheUsualSpellings(t *testing.T) {
	environ := []string{
		"tagwire_transports= shm ,TCP ", "TAGWIRE_DEVICES=eth0 mlx5_0:1", "Tagwire_Lanes= 4", "TAGWIRE_CQS=2",
		"TAGWIRE_DEDICATED_PROGRESS=Yes", "TAGWIRE_PEER_TIMEOUT=1.5 Min", "TAGWIRE_CLOSE_TIMEOUT=250 ms", "TAGWIRE_FAILOVER=3s",
		"TAGWIRE_UNEXPECTED_LIMIT=1 MB", "TAGWIRE_TOTAL_UNEXPECTED_LIMIT=64m", "TAGWIRE_MAX_MESSAGE=2GiB", "TAGWIRE_HANDLER_LIMIT=9",
		"TAGWIRE_SCHEME=GET", "TAGWIRE_RENDEZVOUS_THRESHOLD=64K", "TAGWIRE_FORCED_FLUSH=1", "TAGWIRE_LOG_LEVEL=Warning",
		"TAGWIRE_BUSY_POLL=On", "TAGWIRE_TRAFFIC_CLASS=96", "TAGWIRE_SERVICE_LEVEL=3", "TAGWIRE_PARTITION_KEY=0xFFFF",
		"TAGWIRE_MEMORY_BUDGET=256M",
	}
	require.Len(t, environ, len(Variables()))
	got, err := Build(environ)
	require.NoError(t, err)

	assert.True(t, got.Logger.Enabled(t.Context(), slog.LevelWarn))
	assert.False(t, got.Logger.Enabled(t.Context(), slog.LevelInfo))
	assert.Equal(t, &Config{
		Transports: []string{"shm", "TCP"}, Devices: []string{"eth0", "mlx5_0:1"}, Lanes: 4, CQs: 2, Dedicated: true, BusyPoll: true,
		PeerTimeout: 90 * time.Second, CloseTimeout: 250 * time.Millisecond, FailoverWindow: 3 * time.Second, FailoverStep: Default().FailoverStep,
		MemoryBudget: 256 << 20, UnexpectedPerPeer: 1e6, UnexpectedTotal: 64 << 20, MaxMessage: 2 << 30, HandlerLimit: 9,
		Scheme: proto.Get, Threshold: 64 << 10, ForceFlush: true, Logger: got.Logger,
		Fabric: hwio.Fabric{TrafficClass: new(uint8(96)), ServiceLevel: 3, PartitionKey: 0x7fff},
	}, got)
}

func TestWhatChangesNothing(t *testing.T) {
	var listed []string
	for _, v := range Variables() {
		listed = append(listed, v.Name+"="+v.Default)
	}
	for name, environ := range map[string][]string{
		"nothing":             nil,
		"the listed defaults": listed,
		"blanks":              {"TAGWIRE_LANES=", "TAGWIRE_CQS= "},
		"other variables":     {"TAGWIRE=1", "TAGWIRED_X=1", "=C:=C:", "junk"},
		"service links":       {"TAGWIRE_SERVICE_HOST=192.0.2.1", "TAGWIRE_PORT=x", "TAGWIRE_DB_PORT_80_TCP_ADDR=x"},
	} {
		got, err := Build(environ)
		require.NoError(t, err, name)
		assert.Equal(t, Default(), *got, name)
	}
}

func TestEveryWordForOffAndAuto(t *testing.T) {
	entries := []string{"TAGWIRE_TRANSPORTS=all", "TAGWIRE_DEVICES=ALL", "TAGWIRE_SCHEME=none"}
	for _, v := range Variables() {
		entries = append(entries, v.Name+"=Auto", v.Name+"=default")
		if v.Default == "off" {
			for _, word := range []string{"False", "no", "n", "0", "none", "disabled"} {
				entries = append(entries, v.Name+"="+word)
			}
		}
	}
	for _, entry := range entries {
		got, err := Build([]string{entry})
		require.NoError(t, err, entry)
		assert.Equal(t, Default(), *got, entry)
	}
	for _, entry := range []string{"TAGWIRE_TRANSPORTS=,", "TAGWIRE_PEER_TIMEOUT=off", "TAGWIRE_FAILOVER=on", "TAGWIRE_CQS=0"} {
		_, err := Build([]string{entry})
		assert.Error(t, err, entry)
	}
}

func TestOnlyNearMissesAreRefused(t *testing.T) {
	for _, own := range []string{"ADDR", "NAME", "NAMES", "TLS", "DEBUG", "SERVICES", "PEER", "LOG_FILE", "TIMEOUT", ""} {
		_, err := Build([]string{Prefix + own + "=x"})
		assert.NoError(t, err, own)
	}
	for slip, meant := range map[string]string{
		"TRANSPORT": "TRANSPORTS", "TRANPSORT": "TRANSPORTS", "LAENS": "LANES", "CQ": "CQS", "LOGLEVEL": "LOG_LEVEL", "_DEVICES": "DEVICES",
		"FAIL_OVER": "FAILOVER", "PEER_TIMEOUT_MS": "PEER_TIMEOUT", "FORCE_FLUSH": "FORCED_FLUSH", "RENDEZVOUS_TRESHOLD": "RENDEZVOUS_THRESHOLD",
	} {
		_, err := Build([]string{Prefix + slip + "=1"})
		assert.ErrorContains(t, err, "did you mean "+Prefix+meant+"?", slip)
	}
}

func TestBadVariableIsNamedWithWhatIsAccepted(t *testing.T) {
	for _, v := range Variables() {
		_, err := Build([]string{v.Name + "=,"})
		assert.Regexp(t, "^"+v.Name+`: .*",".*want`, err)
	}
	_, err := Build([]string{"TAGWIRE_LANES=9"})
	assert.EqualError(t, err, "TAGWIRE_LANES: got 9, want 1 to 8")
	_, err = Build([]string{"tagwire_lane=2"})
	assert.EqualError(t, err, `unknown environment variable "tagwire_lane": did you mean TAGWIRE_LANES?`)
	_, err = Build([]string{"TAGWIRE_LANES=2", "tagwire_lanes=3"})
	assert.ErrorContains(t, err, "TAGWIRE_LANES and tagwire_lanes are the same variable")
}

func TestUnsetBudgetGivesWayToTheOther(t *testing.T) {
	const perPeer, total = "TAGWIRE_UNEXPECTED_LIMIT=2G", "TAGWIRE_TOTAL_UNEXPECTED_LIMIT=1M"
	for entry, want := range map[string]int{perPeer: 2 << 30, total: 1 << 20} {
		got, err := Build([]string{entry})
		require.NoError(t, err)
		assert.Equal(t, want, got.UnexpectedPerPeer)
		assert.Equal(t, want, got.UnexpectedTotal)
	}
	_, err := Build([]string{perPeer, total})
	assert.ErrorContains(t, err, "got 1 MiB, want at least the 2 GiB of WithUnexpectedLimit")
}

func TestDefaultsFitTheMemoryLimit(t *testing.T) {
	for memory, want := range map[int][3]int{
		0: {2 << 30, 1 << 30, 1 << 30}, 64 << 30: {2 << 30, 1 << 30, 1 << 30},
		512 << 20: {128 << 20, 64 << 20, 256 << 20}, 64 << 20: {16 << 20, 8 << 20, 32 << 20},
	} {
		got, err := build(memory, nil)
		require.NoError(t, err)
		assert.Equal(t, want, [3]int{got.MemoryBudget, got.UnexpectedTotal, got.MaxMessage})
	}
	_, err := Build([]string{"TAGWIRE_MEMORY_BUDGET=8M", "TAGWIRE_TOTAL_UNEXPECTED_LIMIT=5M"})
	assert.ErrorContains(t, err, "got 8 MiB, want at least twice the 5 MiB")
}

func TestOnlyAChosenHandlerLimitRaisesTheBudget(t *testing.T) {
	for entry, want := range map[string][2]int{"TAGWIRE_HANDLER_LIMIT=auto": {128, 16 << 20}, "TAGWIRE_HANDLER_LIMIT=256": {256, 64 << 20}} {
		got, err := build(64<<20, []string{entry})
		require.NoError(t, err)
		assert.Equal(t, want, [2]int{got.HandlerLimit, got.MemoryBudget}, entry)
	}
}

func FuzzEnvironment(f *testing.F) {
	for _, v := range Variables() {
		f.Add(v.Name + "=" + v.Default)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		if c, err := Build([]string{entry}); err == nil {
			require.LessOrEqual(t, c.Lanes, MaxLanes)
			require.Positive(t, c.CQs)
			require.Positive(t, c.PeerTimeout)
			require.GreaterOrEqual(t, c.UnexpectedPerPeer, MinUnexpected)
			require.GreaterOrEqual(t, c.UnexpectedTotal, c.UnexpectedPerPeer)
		}
	})
}
