//go:build linux && (amd64 || arm64) && !tagwire_portable

package cuda

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/internal/testutil"
)

const (
	captureGlobal  = 0
	streamBlocking = 0
)

// duringCapture runs f while its thread captures a graph, in CUDA's default mode.
func duringCapture(t testing.TB, streamFlags uint32, f func()) {
	t.Helper()
	home := primary(t)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	ok(t, system.CtxPush(home))
	defer func() { ok(t, system.CtxPop(new(context))) }()

	var s stream
	ok(t, system.StreamCreate(&s, streamFlags))
	ok(t, program.BeginCapture(s, captureGlobal))
	defer func() {
		var graph uintptr
		ok(t, program.EndCapture(s, &graph))
		ok(t, program.GraphDestroy(graph))
		ok(t, system.StreamDestroy(s))
	}()
	f()
}

func TestATransferSpoilsNoGraphCapture(t *testing.T) {
	needDriver(t)
	for _, s := range []testutil.Setup{overSHM, overTCP} {
		p := newPair(t, s)
		src, dst := register(t, p.from, plain(t, size)), register(t, p.to, plain(t, size))
		want := src.fill(1)
		duringCapture(t, streamNonBlocking, func() { p.move(t, dst.buf, src.buf) })
		testutil.SameBytes(t, want, dst.read())
	}
}

func TestClosingAHandleSpoilsNoGraphCapture(t *testing.T) {
	needDriver(t)
	r := newRemote(t, senderArgs{Setup: overSHM})
	for _, flags := range []uint32{streamNonBlocking, streamBlocking} {
		r.receive(r.dst)
		duringCapture(t, flags, func() { r.do("free") })
	}
	r.exit()
}

func TestACopyLeavesItsThreadsCaptureModeAsItWas(t *testing.T) {
	needDriver(t)
	buf := plain(t, size)
	a := detect(t, buf)
	duringCapture(t, streamNonBlocking, func() {
		require.NoError(t, a.CopyFromHost(buf, []byte{1}))
		mode := int32(captureGlobal)
		ok(t, system.ExchangeCaptureMode(&mode))
		require.EqualValues(t, captureGlobal, mode)
	})
}
