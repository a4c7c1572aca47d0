//go:build linux && (amd64 || arm64) && !tagwire_portable

package cuda

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/child"
	"github.com/tagwire/tagwire/internal/testutil/fabric"
)

// driverVariable says what the tests run on. Unset, they build the stand-in and start
// again with it, since the library is found as the process starts.
const driverVariable = "TWTEST_CUDA"

var (
	onGPU     = os.Getenv(driverVariable) == "gpu"
	noStandIn error
)

func TestMain(m *testing.M) {
	if os.Getenv(driverVariable) == "" {
		status, err := runWithStandIn()
		if noStandIn = err; err == nil {
			os.Exit(status)
		}
	}
	child.Main()
	goleak.VerifyTestMain(m)
}

func runWithStandIn() (status int, err error) {
	dir, err := os.MkdirTemp("", "cuda")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	if err := os.Chmod(dir, 0o755); err != nil { // some children are another user's
		return 0, err
	}
	if output, err := exec.Command("sh", "testdata/standin/build", dir).CombinedOutput(); err != nil {
		return 0, fmt.Errorf("%w: %s", err, output)
	}
	if stop, err := fabric.Start("ib0"); err == nil { // without it, the tests of RDMA say so
		defer func() { _ = stop() }()
		dir += ":" + filepath.Dir(fabric.Library())
	}
	tests := exec.Command(os.Args[0], os.Args[1:]...)
	tests.Env = append(os.Environ(), driverVariable+"=standin", "LD_LIBRARY_PATH="+dir)
	tests.Stdout, tests.Stderr, tests.SysProcAttr = os.Stdout, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := tests.Start(); err != nil {
		return 0, err
	}
	_ = tests.Wait() // the status says it all
	return tests.ProcessState.ExitCode(), nil
}

// program has what a program calls and the plug-in does not, and the stand-in's controls.
var program struct {
	AllocManaged func(at **byte, n uintptr, flags uint32) result     `cuda:"cuMemAllocManaged"`
	AllocAsync   func(at **byte, n uintptr, s stream) result         `cuda:"cuMemAllocAsync"`
	CtxCreate    func(ctx *context, flags uint32, dev device) result `cuda:"cuCtxCreate_v2"`
	CtxDestroy   func(ctx context) result                            `cuda:"cuCtxDestroy_v2"`

	BeginCapture func(s stream, mode int32) result     `cuda:"cuStreamBeginCapture_v2"`
	EndCapture   func(s stream, graph *uintptr) result `cuda:"cuStreamEndCapture"`
	GraphDestroy func(graph uintptr) result            `cuda:"cuGraphDestroy"`

	Create    func(handle *vmmHandle, n uintptr, properties *[8]int32, flags uint64) result `cuda:"cuMemCreate"`
	Reserve   func(at **byte, n, alignment uintptr, hint address, flags uint64) result      `cuda:"cuMemAddressReserve"`
	Map       func(at address, n, offset uintptr, handle vmmHandle, flags uint64) result    `cuda:"cuMemMap"`
	SetAccess func(at address, n uintptr, access *[3]int32, count uintptr) result           `cuda:"cuMemSetAccess"`
	Unmap     func(at address, n uintptr) result                                            `cuda:"cuMemUnmap"`
	Unreserve func(at address, n uintptr) result                                            `cuda:"cuMemAddressFree"`

	ModuleLoad     func(module *uintptr, text string) result                   `cuda:"cuModuleLoadData" optional:"GPU"`
	ModuleFunction func(function *uintptr, module uintptr, name string) result `cuda:"cuModuleGetFunction" optional:"GPU"`
	ModuleUnload   func(module uintptr) result                                 `cuda:"cuModuleUnload" optional:"GPU"`
	StreamQuery    func(s stream) result                                       `cuda:"cuStreamQuery" optional:"GPU"`

	Launch func(function uintptr, gx, gy, gz, bx, by, bz, shared uint32, s stream, args *[2]*uint64, extra uintptr) result `cuda:"cuLaunchKernel" optional:"GPU"`

	Get        func(name string) int                          `cuda:"standin_get" optional:"stand-in"`
	Set        func(name string, value int)                   `cuda:"standin_set" optional:"stand-in"`
	KernelRead func(dst *byte, src address, n uintptr) result `cuda:"standin_kernel_read" optional:"stand-in"`
}

func lookup(symbol string) (uintptr, error) {
	handle, err := purego.Dlopen(library, purego.RTLD_NOW)
	if err != nil {
		return 0, err
	}
	return purego.Dlsym(handle, symbol)
}

var bindProgram = sync.OnceValue(func() error { return errors.Join(Available(), bindFields(&program, lookup)) })

// needDriver starts a test that runs on a GPU too. The stand-in checks what it leaves.
func needDriver(t testing.TB) {
	t.Helper()
	if noStandIn != nil {
		child.Unavailable(t, "the stand-in driver", noStandIn)
	}
	require.NoError(t, bindProgram())
	require.Equal(t, onGPU, program.Get == nil, "the wrong driver is loaded")
	if !onGPU {
		t.Cleanup(func() {
			for _, name := range []string{"pinned", "streams", "events", "imports", "handles", "retained"} {
				assert.Zero(t, program.Get(name), "%s left", name)
			}
		})
	}
}

// needStandIn starts a test that controls the driver.
func needStandIn(t testing.TB) {
	t.Helper()
	if needDriver(t); onGPU {
		t.Skip("controls the stand-in driver")
	}
}

// set changes a variable of the stand-in until undo, or the test's end.
func set(t testing.TB, name string, value int) (undo func()) {
	old := program.Get(name)
	undo = sync.OnceFunc(func() { program.Set(name, old) })
	t.Cleanup(undo)
	program.Set(name, value)
	return undo
}

// counter returns a function that says how far a count of the stand-in has risen.
func counter(name string) func() int {
	before := program.Get(name)
	return func() int { return program.Get(name) - before }
}

// await polls, since the stand-in cannot call back.
func await(t testing.TB, name string, value int) {
	t.Helper()
	require.Eventually(t, func() bool { return program.Get(name) == value }, testutil.Patience, time.Millisecond, "%s should be %d", name, value)
}

func ok(t testing.TB, r result) {
	t.Helper()
	require.NoError(t, system.check("the call", r))
}

// inContext runs f, which may fail the test, with a context current.
func inContext(t testing.TB, handle context, f func()) {
	t.Helper()
	require.NoError(t, system.within(handle, func() error { f(); return nil }))
}

// An allocator returns n bytes, a multiple of 2 MiB, until the test ends.
type allocator func(t testing.TB, n int) []byte

func plainOn(gpu int) allocator {
	return func(t testing.TB, n int) []byte {
		b, err := Alloc(gpu, n)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, b.Close()) })
		return b.Bytes()
	}
}

var plain = plainOn(0)

func primary(t testing.TB) context {
	home, err := system.use(0, 0)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, home.release()) })
	return home.handle
}

func allocIn(t testing.TB, handle context, n int, call func(at **byte) result) []byte {
	var at *byte
	inContext(t, handle, func() {
		ok(t, call(&at))
		ok(t, system.StreamSynchronize(0))
	})
	buf := deviceSlice(at, n)
	t.Cleanup(func() { inContext(t, handle, func() { ok(t, system.Free(addressOf(buf))) }) })
	return buf
}

func managed(t testing.TB, n int) []byte {
	const attachGlobal = 1
	return allocIn(t, primary(t), n, func(at **byte) result { return program.AllocManaged(at, uintptr(n), attachGlobal) })
}

func pooled(t testing.TB, n int) []byte {
	return allocIn(t, primary(t), n, func(at **byte) result { return program.AllocAsync(at, uintptr(n), 0) })
}

// inOwnContext allocates in a context of its own, which is destroyed afterwards.
func inOwnContext(t testing.TB, n int) []byte {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var dev device
	var handle context
	ok(t, system.DeviceGet(&dev, 0))
	ok(t, program.CtxCreate(&handle, 0, dev))
	ok(t, system.CtxPop(new(context)))
	t.Cleanup(func() { ok(t, program.CtxDestroy(handle)) })
	return allocIn(t, handle, n, func(at **byte) result { return system.Alloc(at, uintptr(n)) })
}

func mappedAt(locationType int32) allocator {
	return func(t testing.TB, n int) []byte {
		const typePinned, readWrite = 1, 3
		var handle vmmHandle
		var at *byte
		size := uintptr(n)
		primary(t)
		ok(t, program.Create(&handle, size, &[8]int32{typePinned, 0, locationType}, 0))
		ok(t, program.Reserve(&at, size, 0, 0, 0))
		buf := deviceSlice(at, n)
		ok(t, program.Map(addressOf(buf), size, 0, handle, 0))
		ok(t, system.VMMRelease(handle))
		ok(t, program.SetAccess(addressOf(buf), size, &[3]int32{locationDevice, 0, readWrite}, 1))
		t.Cleanup(func() {
			ok(t, program.Unmap(addressOf(buf), size))
			ok(t, program.Unreserve(addressOf(buf), size))
		})
		return buf
	}
}

var mapped = mappedAt(locationDevice)

// detect returns buf's allocation, until the test ends.
func detect(t testing.TB, buf []byte) *allocation {
	t.Helper()
	a, err := system.Detect(buf)
	require.NoError(t, err)
	require.NotNil(t, a)
	t.Cleanup(func() { require.NoError(t, a.(*allocation).RegionClosed()) })
	return a.(*allocation)
}

// gpuRegion is registered memory, and a way to its contents.
type gpuRegion struct {
	*tagwire.Region
	t   testing.TB
	buf []byte
}

// register makes a region that closes before the memory is freed.
func register(t testing.TB, w *tagwire.Worker, buf []byte) gpuRegion {
	t.Helper()
	r, err := w.Register(buf, tagwire.ReadWrite)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return gpuRegion{r, t, buf}
}

func (r gpuRegion) with(f func(a *allocation) error) {
	a, err := system.Detect(r.buf)
	require.NoError(r.t, err)
	require.NoError(r.t, errors.Join(f(a.(*allocation)), a.(*allocation).RegionClosed()))
}

func (r gpuRegion) fill(seed uint64) []byte {
	data := testutil.Pattern(seed, len(r.buf))
	r.with(func(a *allocation) error { return a.CopyFromHost(r.buf, data) })
	return data
}

func (r gpuRegion) read() []byte {
	data := make([]byte, len(r.buf))
	r.with(func(a *allocation) error { return a.CopyToHost(data, r.buf) })
	return data
}

// pair is two connected workers in this process.
type pair struct {
	from, to *tagwire.Worker
	out, in  *tagwire.Endpoint
}

func newPair(t testing.TB, s testutil.Setup, opts ...tagwire.Option) pair {
	p := pair{from: s.Worker(t, opts...), to: s.Worker(t, opts...)}
	p.out, p.in = testutil.Connect(t, p.from, p.to)
	return p
}

func (p pair) move(t testing.TB, dst, src []byte) {
	t.Helper()
	ctx := testutil.Context(t)
	received := p.in.RecvAsync(ctx, tagwire.Exact(1), dst)
	require.NoError(t, p.out.Send(ctx, 1, src))
	info, err := received.Wait()
	require.NoError(t, err)
	require.Equal(t, len(src), info.Len)
}
