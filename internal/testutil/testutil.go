// Package testutil sets up workers for the library's tests, on every transport and in
// both forms of progress.
package testutil

import (
	"context"
	"hash/crc32"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// Patience bounds a test that would otherwise hang. It is no measure of speed.
var Patience = wait.Patience

// Setup is one way of running the library.
type Setup struct {
	Transport string
	Dedicated bool
}

// Transports lists the transports to test: those that TWTEST_TRANSPORTS names,
// with commas between, or else all that need no device.
func Transports() []string {
	if names := os.Getenv("TWTEST_TRANSPORTS"); names != "" {
		return strings.Split(names, ",")
	}
	return slices.Clone(builtIn)
}

func (s Setup) String() string {
	if s.Dedicated {
		return s.Transport + "-dedicated"
	}
	return s.Transport
}

// Setups lists every transport, in both forms of progress. If TWTEST_HALF is 0 or 1,
// the test's name picks one form, and the other value would pick the other.
func Setups(t testing.TB) (setups []Setup) {
	dedicated := []bool{false, true}
	if half, err := strconv.Atoi(os.Getenv("TWTEST_HALF")); err == nil {
		dedicated = []bool{(int(crc32.ChecksumIEEE([]byte(t.Name()))%2)+half)%2 == 1}
	}
	for _, transport := range Transports() {
		for _, form := range dedicated {
			setups = append(setups, Setup{transport, form})
		}
	}
	return setups
}

// Each runs test for each of the Setups.
func Each(t *testing.T, test func(t *testing.T, s Setup)) {
	t.Helper()
	for _, s := range Setups(t) {
		t.Run(s.String(), func(t *testing.T) { test(t, s) })
	}
}

// Options returns the options of s, followed by more.
func (s Setup) Options(more ...tagwire.Option) []tagwire.Option {
	opts := append(Devices(s.Transport), tagwire.WithTransports(s.Transport))
	if s.Dedicated {
		opts = append(opts, tagwire.WithDedicatedProgress())
	}
	return append(opts, more...)
}

// Worker starts a worker that is closed when the test ends.
func (s Setup) Worker(t testing.TB, opts ...tagwire.Option) *tagwire.Worker {
	t.Helper()
	w, err := tagwire.NewWorker(s.Options(opts...)...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = w.Close() }) // a test of closing checks its own result
	return w
}

// Pair connects two new workers with the same options. A has dialled B.
func (s Setup) Pair(t testing.TB, opts ...tagwire.Option) (a, b *tagwire.Endpoint) {
	t.Helper()
	return Connect(t, s.Worker(t, opts...), s.Worker(t, opts...))
}

// Connect has one worker dial another, and returns each one's endpoint.
func Connect(t testing.TB, dialler, listener *tagwire.Worker) (dialled, accepted *tagwire.Endpoint) {
	t.Helper()
	ln, err := listener.Listen("127.0.0.1:0")
	require.NoError(t, err)
	defer ln.Close()
	ctx := Context(t)
	dialled, err = dialler.Dial(ctx, ln.Addr().String())
	require.NoError(t, err)
	accepted, err = ln.Accept(ctx)
	require.NoError(t, err)
	return dialled, accepted
}

// Context returns a context that ends with the test, or after Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}
