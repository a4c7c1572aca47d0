//go:build linux && (amd64 || arm64) && !tagwire_portable

package cuda

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/internal/testutil"
)

// waitingKernel runs until the word at flag is not 0, or for limit nanoseconds.
const waitingKernel = `
.version 6.0
.target sm_50
.address_size 64
.visible .entry wait(.param .u64 flag, .param .u64 limit) {
	.reg .u64 at, now, end;
	.reg .u32 word;
	.reg .pred waits;
	ld.param.u64 at, [flag];
	ld.param.u64 end, [limit];
	mov.u64 now, %globaltimer;
	add.u64 end, end, now;
again:
	ld.volatile.global.u32 word, [at];
	mov.u64 now, %globaltimer;
	setp.eq.u32 waits, word, 0;
	setp.lt.and.u64 waits, now, end, waits;
	@waits bra again;
	ret;
}`

const notReady result = 600

// startKernel keeps the first GPU's default stream busy until end, or the test's end.
// On a GPU it also ends by itself, after some seconds, and that fails the test.
func startKernel(t testing.TB) (end func()) {
	if !onGPU {
		return set(t, "kernel", 1)
	}
	home, flag := primary(t), plain(t, 4)
	copies := detect(t, flag)
	require.NoError(t, copies.CopyFromHost(flag, make([]byte, len(flag))))
	var module, function uintptr
	inContext(t, home, func() {
		ok(t, program.ModuleLoad(&module, waitingKernel))
		ok(t, program.ModuleFunction(&function, module, "wait"))
		at, limit := uint64(addressOf(flag)), uint64(testutil.Patience/10)
		ok(t, program.Launch(function, 1, 1, 1, 1, 1, 1, 0, 0, &[2]*uint64{&at, &limit}, 0))
	})
	end = sync.OnceFunc(func() {
		inContext(t, home, func() {
			assert.Equal(t, notReady, program.StreamQuery(0), "something waited for the kernel")
			require.NoError(t, copies.CopyFromHost(flag, []byte{1}))
			ok(t, system.StreamSynchronize(0))
			ok(t, program.ModuleUnload(module))
		})
	})
	t.Cleanup(end)
	return end
}

// awaitKernelWaiter returns once something waits for the kernel. A GPU does not tell, so there it allows ample time.
func awaitKernelWaiter(t testing.TB) {
	t.Helper()
	if onGPU {
		time.Sleep(100 * time.Millisecond)
	} else {
		await(t, "waiting", 1)
	}
}
