//go:build linux && (amd64 || arm64) && !tagwire_portable

package cuda

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/child"
	"github.com/tagwire/tagwire/proto"
)

var overSHM = testutil.Setup{Transport: "shm"}

type senderArgs struct {
	Addr    string
	Setup   testutil.Setup
	GPU     int
	Managed bool
	// NoPeeking refuses process_vm_readv, as containers do.
	NoPeeking bool
}

// senderProgram has a region in the second half of an allocation. For each line that it
// hears, it acts and says the outcome.
var senderProgram = child.Define("sender", func(self *child.Self, args senderArgs) {
	needDriver(self)
	if args.NoPeeking {
		require.NoError(self, child.Refuse(unix.SYS_PROCESS_VM_READV))
	}
	ctx, w := testutil.Context(self), args.Setup.Worker(self)
	ep, err := w.Dial(ctx, args.Addr)
	require.NoError(self, err)

	var memory *Buffer
	var src gpuRegion
	renew := func() {
		if args.Managed {
			src = register(self, w, managed(self, size))
			return
		}
		b, err := Alloc(args.GPU, 2*size)
		require.NoError(self, err)
		self.Cleanup(func() { require.NoError(self, b.Close()) })
		memory, src = b, register(self, w, b.Bytes()[size:])
	}
	renew()
	var sent tagwire.Future[tagwire.Info]
	for seed := uint64(1); ; self.Say(fmt.Sprint(err)) {
		switch line := self.Hear(); line {
		case "start":
			src.fill(seed)
			sent, err = ep.SendAsync(ctx, 1, src.buf), nil
			seed++
		case "wait":
			_, err = sent.Wait()
		case "cancel":
			sent.Cancel()
			_, err = sent.Wait()
		case "free":
			err = errors.Join(src.Close(), memory.Close())
			renew()
		case "close":
			err = errors.Join(ep.Close(), src.Close(), memory.Close())
		case "exit":
			return
		}
	}
})

// remote is a receiver in this process, and its sender in another.
type remote struct {
	t      *testing.T
	sender *child.Process
	worker *tagwire.Worker
	ep     *tagwire.Endpoint
	dst    gpuRegion
	seed   uint64
}

func newRemote(t *testing.T, args senderArgs, opts ...child.Option) *remote {
	r := &remote{t: t, worker: args.Setup.Worker(t)}
	r.dst = register(t, r.worker, plain(t, size))
	ln, err := r.worker.Listen("127.0.0.1:0")
	require.NoError(t, err)
	args.Addr = ln.Addr().String()
	r.sender = senderProgram.Start(t, args, opts...)
	r.ep, err = ln.Accept(testutil.Context(t))
	require.NoError(t, err)
	return r
}

func (r *remote) ask(line string) string {
	r.sender.Say(line)
	return r.sender.Hear()
}

func (r *remote) do(line string) { require.Equal(r.t, "<nil>", r.ask(line)) }

// start has the sender announce a message, and returns its bytes.
func (r *remote) start() []byte {
	r.do("start")
	r.seed++
	return testutil.Pattern(r.seed, size)
}

func (r *remote) post(dst gpuRegion) tagwire.Future[tagwire.Info] {
	return r.ep.RecvAsync(testutil.Context(r.t), tagwire.Exact(1), dst.buf)
}

func (r *remote) complete(received tagwire.Future[tagwire.Info], dst gpuRegion, want []byte) {
	r.t.Helper()
	_, err := received.Wait()
	require.NoError(r.t, err)
	r.do("wait")
	testutil.SameBytes(r.t, want, dst.read())
}

func (r *remote) receive(dst gpuRegion) {
	r.t.Helper()
	r.complete(r.post(dst), dst, r.start())
}

// gets counts the messages that came in one copy.
func (r *remote) gets() int { return int(r.ep.Stats().Received[proto.Get].Messages) }

// exit has the sender's own checks run.
func (r *remote) exit() {
	r.sender.Say("exit")
	r.sender.Wait()
}

func TestOneCopyBetweenProcesses(t *testing.T) {
	for name, args := range map[string]senderArgs{
		"shared progress": {Setup: overSHM}, "dedicated progress": {Setup: testutil.Setup{Transport: "shm", Dedicated: true}},
		"no process_vm_readv": {Setup: overSHM, NoPeeking: true},
	} {
		t.Run(name, func(t *testing.T) {
			needDriver(t)
			r := newRemote(t, args)
			r.receive(r.dst)
			r.receive(register(t, r.worker, managed(t, size)))
			r.do("free") // the next allocation may have the same address
			r.receive(r.dst)
			assert.Equal(t, 3, r.gets())
			r.exit()
		})
	}
}

func TestAHandleIsOpenedOnce(t *testing.T) {
	needStandIn(t)
	r := newRemote(t, senderArgs{Setup: overSHM, GPU: 1})
	opens, copies, staged := counter("cuIpcOpenMemHandle_v2"), counter("cuMemcpyDtoDAsync_v2"), counter("cuMemcpyHtoDAsync_v2")
	for range 5 {
		r.receive(r.dst)
	}
	assert.Equal(t, [3]int{1, 5, 0}, [3]int{opens(), copies(), staged()})
	r.exit()
}

// The stand-in ends a sender that frees what is still open.
func TestAHandleIsClosedInTime(t *testing.T) {
	for name, end := range map[string]func(*remote){
		"with the sender's region":            func(r *remote) { r.do("free") },
		"with the sender's endpoint":          func(r *remote) { r.do("close") },
		"with the receiver's endpoint":        func(r *remote) { require.NoError(r.t, r.ep.Close()) },
		"with the last region of the context": func(r *remote) { require.NoError(r.t, r.dst.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			needStandIn(t)
			r := newRemote(t, senderArgs{Setup: overSHM})
			r.dst = register(t, r.worker, inOwnContext(t, size))
			r.receive(r.dst)
			require.Equal(t, 1, program.Get("imports"))
			end(r)
			assert.Zero(t, program.Get("imports"))
			r.exit()
		})
	}
}

func TestClosingAHandleHoldsUpOnlyItsSender(t *testing.T) {
	for _, line := range []string{"free", "close"} {
		t.Run(line, func(t *testing.T) {
			needDriver(t)
			r := newRemote(t, senderArgs{Setup: overSHM})
			other := overSHM.Worker(t)
			src := register(t, other, plain(t, size))
			p := pair{}
			p.out, p.in = testutil.Connect(t, other, r.worker)
			r.receive(r.dst)

			endKernel := startKernel(t)
			r.sender.Say(line)
			awaitKernelWaiter(t)
			p.move(t, r.dst.buf, src.buf)
			require.NoError(t, r.ep.Err(), "the goodbye must wait for the handle")
			endKernel()
			r.sender.Expect("<nil>")
			r.exit()
		})
	}
}

func TestADeviceCopyHoldsUpNoMessage(t *testing.T) {
	needStandIn(t)
	r := newRemote(t, senderArgs{Setup: overSHM})
	p := pair{}
	p.out, p.in = testutil.Connect(t, overSHM.Worker(t), r.worker)
	release := set(t, "hold", 1)
	received, want := r.post(r.dst), r.start()
	await(t, "waiting", 1)
	p.move(t, make([]byte, size), make([]byte, size))
	release()
	r.complete(received, r.dst, want)
	r.exit()
}

func TestASendThatIsCancelledDuringItsCopyIsNotReceived(t *testing.T) {
	needStandIn(t)
	r := newRemote(t, senderArgs{Setup: overSHM})
	release := set(t, "hold", 1)
	received := r.post(r.dst)
	r.start()
	await(t, "waiting", 1)
	assert.Contains(t, r.ask("cancel"), "cancel")
	r.sender.Say("free") // it must wait for the copy
	release()
	r.sender.Expect("<nil>")
	r.complete(received, r.dst, r.start())
	assert.Equal(t, 1, r.gets())
	r.exit()
}

func TestASenderDiesDuringItsCopy(t *testing.T) {
	needStandIn(t)
	r := newRemote(t, senderArgs{Setup: overSHM})
	release := set(t, "hold", 1)
	received, want := r.post(r.dst), r.start()
	await(t, "waiting", 1)
	r.sender.Kill()
	release()
	if _, err := received.Wait(); err == nil {
		testutil.SameBytes(t, want, r.dst.read())
	} else {
		require.ErrorIs(t, err, tagwire.ErrPeerLost)
	}
	<-r.ep.Done()
	await(t, "imports", 0)
}

func TestWhatCannotBeSharedIsStaged(t *testing.T) {
	staged := func(t *testing.T, r *remote) {
		r.receive(r.dst)
		r.receive(r.dst)
		assert.Zero(t, r.gets())
		r.exit()
	}
	t.Run("managed memory", func(t *testing.T) {
		needDriver(t)
		staged(t, newRemote(t, senderArgs{Setup: overSHM, Managed: true}))
	})
	t.Run("no shared memory", func(t *testing.T) {
		needDriver(t)
		staged(t, newRemote(t, senderArgs{Setup: overTCP}))
	})
	t.Run("another user", func(t *testing.T) {
		needStandIn(t)
		const nobody = 65534
		opens := counter("cuIpcOpenMemHandle_v2")
		staged(t, newRemote(t, senderArgs{Setup: overSHM}, child.AsUser(nobody)))
		assert.Zero(t, opens())
	})
	t.Run("no path between the GPUs", func(t *testing.T) {
		needStandIn(t)
		set(t, "peer_access", 0)
		opens := counter("cuIpcOpenMemHandle_v2")
		staged(t, newRemote(t, senderArgs{Setup: overSHM, GPU: 1}))
		assert.Equal(t, 1, opens())
	})
	t.Run("a failed copy", func(t *testing.T) {
		needStandIn(t)
		set(t, "fail:cuMemcpyDtoDAsync_v2", invalidValue)
		staged(t, newRemote(t, senderArgs{Setup: overSHM}))
	})
}

func TestOneCopyWithinAProcess(t *testing.T) {
	needDriver(t)
	p := newPair(t, overSHM)
	src, dst := register(t, p.from, plain(t, size)), register(t, p.to, plain(t, size))
	want := src.fill(1)
	p.move(t, dst.buf, src.buf[9:])
	testutil.SameBytes(t, want[9:], dst.read()[:size-9])
	assert.EqualValues(t, 1, p.in.Stats().Received[proto.Get].Messages)
}

func TestHandlesAndOffsetsAreChecked(t *testing.T) {
	needDriver(t)
	src, dst := plain(t, size), plain(t, size)
	a, ref := detect(t, dst), detect(t, src).ExportIPC(src)
	for _, handle := range [][]byte{nil, ref.Handle[1:], append(slices.Clone(ref.Handle), 0), make([]byte, len(ref.Handle))} {
		_, err := a.ImportIPC(handle)
		assert.ErrorIs(t, err, hwio.ErrUnsupported)
	}
	b, err := a.ImportIPC(ref.Handle)
	require.NoError(t, err)
	for _, offset := range []int{-1, 1, size + 1, math.MaxInt} {
		assert.ErrorIs(t, b.CopyTo(a, dst, offset), hwio.ErrAccess)
	}
	b.(*importedBuffer).handle.Buffer++ // as if the address had been reused
	assert.ErrorIs(t, b.CopyTo(a, dst, 0), hwio.ErrAccess)
	require.NoError(t, b.Close())
}
