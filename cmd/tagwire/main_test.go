package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/tagwire/tagwire/internal/config"
	"github.com/tagwire/tagwire/internal/perf"
)

func TestMain(m *testing.M) {
	perf.ServeIfChild()
	goleak.VerifyTestMain(m)
}

func command(ctx context.Context, args ...string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = run(ctx, args, &out, &errs)
	return status, out.String(), errs.String()
}

func succeed(t *testing.T, args ...string) string {
	t.Helper()
	status, stdout, stderr := command(t.Context(), args...)
	require.Zero(t, status, stderr)
	require.Empty(t, stderr)
	return stdout
}

// listen runs "perf --listen" until the test ends, and returns its address.
func listen(t *testing.T, addr string) string {
	t.Helper()
	r, w := io.Pipe()
	status := make(chan int, 1)
	go func() {
		defer w.Close()
		status <- run(t.Context(), []string{"perf", "--listen", addr}, w, io.Discard)
	}()
	t.Cleanup(func() { assert.Zero(t, <-status) })
	line, err := bufio.NewReader(r).ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(strings.TrimPrefix(line, "listening on "))
}

func TestMistakesAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		"":                                      "Usage",
		"pref":                                  `unknown command "pref": want perf, info, run or version`,
		"run -n 2":                              "no program",
		"run sh -n 2":                           "-n must say",
		"run -n 0 sh":                           "from 1 to 65536",
		"version 2":                             "want no arguments",
		"perf --size 8":                         "--sizes",
		"perf --sizes 8,lots":                   "lots",
		"perf --sizes 0":                        "size 0 is out of range",
		"perf --sizes 2GiB":                     "out of range",
		"perf --test speed":                     `unknown test "speed": want one of latency`,
		"perf --test latency,":                  "a name is missing",
		"perf --scheme fast":                    `unknown scheme "fast": want one of`,
		"perf --test cell --cell fast":          `unknown part of a cell "fast"`,
		"perf --cell inbox":                     "has no cells",
		"perf --lanes 0":                        "from 1 to",
		"perf --lanes 9":                        "from 1 to 8",
		"perf --listen= --test rate":            "want host:port",
		"perf --duration 0":                     "more than 0",
		"perf --duration 2h":                    "at most 1h",
		"perf --duration":                       "needs an argument",
		"perf --soak --test rate":               "leave out --test",
		"perf 127.0.0.1:1 127.0.0.1:2":          "two addresses",
		"perf --listen 127.0.0.1:0 127.0.0.1:1": "not both",
		"perf --listen 127.0.0.1:0 --json":      "--json does not go with --listen",
		"info --json":                           "unknown option --json",
	} {
		status, stdout, stderr := command(t.Context(), strings.Fields(line)...)
		assert.Equal(t, exitUsage, status, line)
		assert.Empty(t, stdout, line)
		assert.Contains(t, stderr, want, line)
	}
}

func TestFailuresAreNamed(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	for line, want := range map[string]string{
		"perf --transport pigeon":                      "pigeon",
		"perf 127.0.0.1:99999":                         "99999",
		"perf --listen " + taken.Addr().String():       taken.Addr().String(),
		"info --timeout 50ms " + taken.Addr().String(): taken.Addr().String(),
	} {
		status, _, stderr := command(t.Context(), strings.Fields(line)...)
		assert.Equal(t, exitFailed, status, line)
		assert.Contains(t, stderr, want, line)
	}
}

func TestHelp(t *testing.T) {
	assert.Contains(t, succeed(t, "--help"), "tagwire info")
	assert.Contains(t, succeed(t, "info", "-h"), "--timeout TIME")
	help := succeed(t, "perf", "--help")
	for _, test := range perf.Tests {
		assert.Contains(t, help, test.About)
	}
}

func TestDefaultRunTakesAboutTwentyFiveSeconds(t *testing.T) {
	o, err := parsePerf(nil, io.Discard)
	require.NoError(t, err)
	var seconds float64
	for _, spec := range o.plan([]string{"shm", "tcp"}) {
		seconds += (spec.WarmUp() + spec.Duration).Seconds()
	}
	assert.InDelta(t, 25, seconds, 3)
}

func TestPerfStartsItsOwnPeer(t *testing.T) {
	profile := filepath.Join(t.TempDir(), "cpu")
	out := succeed(t, "perf", "--test", "Latency,bandwidth", "--sizes", "8, 64k", "--duration", "5ms", "--cpuprofile", profile)
	assert.Regexp(t, `(?m)^tcp +latency +8 B( +[\d.]+ [µm]?s){3} `, out)
	assert.Regexp(t, `(?m)^tcp +bandwidth +64 KiB( +-){3} .*B/s`, out)
	for _, file := range []string{profile, profile + ".server"} {
		info, err := os.Stat(file)
		require.NoError(t, err)
		assert.Positive(t, info.Size())
	}
}

func TestPerfReportsTheServersCPU(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("processor time is known only on Linux")
	}
	out := succeed(t, "perf", "--test", "cost,rate", "--transport", "tcp", "--duration", "5ms")
	assert.Regexp(t, `(?m)^tcp +cost .* [\d.]+ [µm]?s$`, out)
	assert.Regexp(t, `(?m)^tcp +rate .* -$`, out)
}

func TestRowsHaveTheSizeThatMoved(t *testing.T) {
	out := succeed(t, "perf", "--json", "--test", "atomic,allreduce", "--sizes", "1,8,12", "--transport", "tcp", "--duration", "1ms")
	var results []perf.Result
	require.NoError(t, json.Unmarshal([]byte(out), &results))
	var sizes []int
	for _, r := range results {
		sizes = append(sizes, r.Size)
		assert.InEpsilon(t, r.Rate*float64(r.Size), r.Bandwidth, 1e-6, r.Test)
	}
	assert.Equal(t, []int{8, 8, 16}, sizes)
}

func TestPerfAgainstAServer(t *testing.T) {
	addr := listen(t, "127.0.0.1:0")
	out := succeed(t, "perf", "--json", "--test=rate", addr, "--transport", "tcp", "--sizes", "1 kB", "--lanes", "2", "--duration", "5ms")
	var results []perf.Result
	require.NoError(t, json.Unmarshal([]byte(out), &results))
	require.Len(t, results, 1)
	assert.Equal(t, 1000, results[0].Size)
	assert.Equal(t, []string{"tcp", "tcp"}, results[0].Via)
	assert.Positive(t, results[0].Rate)

	assert.Regexp(t, `tcp: [1-9]\d* messages .* in order`, succeed(t, "perf", addr, "--soak", "--sizes", "256k", "--duration", "30ms"))
}

func TestInterruptEndsAMeasurement(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	addr := listen(t, "127.0.0.1:0")
	var stderr strings.Builder
	// The first row of the table is the signal that measuring is under way.
	status := run(ctx, []string{"perf", addr, "--duration", "5ms"}, writerFunc(cancel), &stderr)
	assert.Equal(t, exitInterrupted, status)
	assert.Equal(t, "tagwire perf: interrupted\n", stderr.String())
}

func TestInterruptKeepsTheServersProfile(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	profile := filepath.Join(t.TempDir(), "cpu")
	status := run(ctx, []string{"perf", "--duration", "5ms", "--cpuprofile", profile}, writerFunc(cancel), io.Discard)
	assert.Equal(t, exitInterrupted, status)
	written, err := os.ReadFile(profile + ".server")
	require.NoError(t, err)
	assert.NotEmpty(t, written)
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestInfo(t *testing.T) {
	t.Setenv("tagwire_transports", "tcp")
	out := succeed(t, "info", listen(t, "127.0.0.1:0"))
	assert.Regexp(t, `^Cores: [1-9]\d* usable of \d+, (no CPU quota|CPU quota [\d.]+)\n`, out)
	assert.Regexp(t, `tcp +available`, out)
	assert.Regexp(t, `shm +unavailable: \S`, out)
	assert.Regexp(t, `cuda +(un)?available`, out)
	assert.Regexp(t, `TAGWIRE_TRANSPORTS +set to "tcp"`, out)
	for _, v := range config.Variables() {
		assert.Contains(t, out, v.Name)
	}
	assert.Regexp(t, `Lanes:\n +0 +tcp`, out)
	assert.Regexp(t, `(?s)Refused transports:.* shm `, out)
	assert.Regexp(t, `0\.\.\d+ +eager`, out)
}

func TestInfoListsVariablesWhenOneIsWrong(t *testing.T) {
	t.Setenv("TAGWIRE_LANES", "many")
	status, stdout, stderr := command(t.Context(), "info")
	assert.Equal(t, exitFailed, status)
	assert.Contains(t, stdout, `set to "many"`)
	assert.Contains(t, stderr, "TAGWIRE_LANES")
}

func TestVersion(t *testing.T) {
	for _, word := range []string{"version", "--version"} {
		assert.Regexp(t, `^tagwire \S+, wire protocol 2, .*go.* \w+/\w+\n$`, succeed(t, word))
	}
}

func TestColumnsFitTheLongestName(t *testing.T) {
	plan := []perf.Spec{{Transport: "tcp", Test: "rate", Size: 8}, {Transport: "a-plug-in", Test: "a-test-with-a-long-name", Size: 1e6 + 1}}
	var out strings.Builder
	table := newTableReport(&out, plan)
	for _, spec := range plan {
		require.NoError(t, table.add(perf.Result{Spec: spec, P50: 1, P99: 1, P999: 1}))
	}
	header, _, _ := strings.Cut(out.String(), "\n")
	for line := range strings.Lines(out.String()) {
		assert.Equal(t, len(header)+1, utf8.RuneCountInString(line), line)
	}
}

func TestPerfTakesTheUsualSpellings(t *testing.T) {
	for text, want := range map[string]string{" PUT ": "put", "Default": "auto", "off": "auto"} {
		o, err := parsePerf([]string{"--test", "cell", "--scheme", text, "--cell", " Inbox + 3Senders"}, io.Discard)
		require.NoError(t, err, text)
		assert.Equal(t, want, o.common.Scheme)
		assert.Equal(t, "3senders+inbox", o.common.Cell.String())
	}
}

func TestPerfTakesAuto(t *testing.T) {
	addr := "tcp://" + listen(t, "127.0.0.1:0")
	assert.Regexp(t, `(?m)^tcp +rate`, succeed(t, "perf", addr, "--test=rate", "--transport=all", "--lanes=auto", "--duration=5ms"))
}

func TestInfoSaysWhyEachSchemeWasChosen(t *testing.T) {
	addr := listen(t, "127.0.0.1:0")
	t.Setenv("TAGWIRE_TRANSPORTS", "tcp")
	for _, c := range []struct{ scheme, threshold, want string }{
		{"", "", `why eager for 0\.\.\d+: lowest estimated time .*\n  why put for \d+\.\.: lowest estimated time`},
		{"", "100", `why eager for 0\.\.99: below TAGWIRE_RENDEZVOUS_THRESHOLD\n  why put for 100\.\.: .* rules out eager`},
		{"fragments", "", `why fragments for 0\.\.: forced by TAGWIRE_SCHEME`},
		{"put", "1G", `why put for \d+\.\.: lowest .*; forced by TAGWIRE_SCHEME from 1073741824`},
		{"get", "", `why put .* asks for get, which cannot be used here`},
	} {
		t.Setenv("TAGWIRE_SCHEME", c.scheme)
		t.Setenv("TAGWIRE_RENDEZVOUS_THRESHOLD", c.threshold)
		assert.Regexp(t, c.want, succeed(t, "info", addr))
	}
}

func TestInfoNamesTheVariablesThatItIgnores(t *testing.T) {
	t.Setenv("TAGWIRE_TOKEN", "hunter2")
	out := succeed(t, "info")
	assert.Regexp(t, `TAGWIRE_TOKEN +set +not one of tagwire's`, out)
	assert.NotContains(t, out, "hunter2")
}
